use serde::Serialize;

use crate::session::View;

/// What fills the context window, in tokens. The split is an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ContextUse {
    /// The system prompt.
    pub system: u64,
    /// The tools.
    pub tools: u64,
    /// The messages.
    pub messages: u64,
    /// All three.
    pub total: u64,
    /// The window, if it is known.
    pub window: Option<u64>,
    /// `total` as a fraction of `window`.
    pub pressure: Option<f64>,
}

impl ContextUse {
    /// The next request of `view`. It is cheap enough to work out at every step.
    pub fn of(view: &View) -> Self {
        Self::counted(view, view.tokens())
    }

    /// The same, given that the whole comes to `total`.
    pub(super) fn counted(view: &View, total: u64) -> Self {
        let meter = view.meter();
        let fixed = meter.prompt();
        let estimate = meter.parts().max(1) as f64;
        let share = |tokens: u64| ((tokens as f64 / estimate * total as f64) as u64).min(total);
        let system = share(meter.system());
        let fixed = if view.prompt().tools.is_empty() { system } else { share(fixed).max(system) };
        let window = view.route().and_then(|route| view.window_of(route));
        let pressure = window.map(|window| total as f64 / window.max(1) as f64);
        Self { system, tools: fixed - system, messages: total - fixed, total, window, pressure }
    }
}
