//! Stacked bars, one for each step, as inline SVG.

use std::fmt::Write;

use autoclaw_core::telemetry::StepReport;

use super::page::escaped;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 190.0;
const LEFT: f64 = 70.0;
const TOP: f64 = 22.0;

type Figure = fn(&StepReport) -> Option<f64>;

pub(super) struct Chart<'a> {
    pub(super) title: &'a str,
    /// The name of each layer from the bottom up, and its value in a step.
    pub(super) layers: &'a [(&'a str, Figure)],
    /// A limit to draw across the bars.
    pub(super) limit: Figure,
    pub(super) format: fn(f64) -> String,
}

impl Chart<'_> {
    pub(super) fn draw(&self, steps: &[&StepReport]) -> String {
        let values = |step: &StepReport| {
            self.layers.iter().map(|(_, value)| value(step)).collect::<Vec<_>>()
        };
        if steps.iter().all(|step| values(step).iter().all(Option::is_none)) {
            return format!(
                "<h2>{}</h2><p class=muted>Unknown: the log does not hold these figures.</p>",
                self.title
            );
        }
        let height = |step: &StepReport| {
            values(step).iter().flatten().sum::<f64>().max((self.limit)(step).unwrap_or(0.0))
        };
        let top = steps.iter().map(|step| height(step)).fold(f64::MIN_POSITIVE, f64::max);
        let y = |value: f64| TOP + HEIGHT * (1.0 - value / top);
        let slot = (WIDTH - LEFT) / steps.len().max(12) as f64;

        let mut svg = String::new();
        for share in [0.0, 0.5, 1.0] {
            let y = y(top * share);
            let label = (self.format)(top * share);
            let _ = write!(
                svg,
                r#"<path class="grid" d="M{LEFT} {y:.1}H{WIDTH}"/><text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#,
                LEFT - 8.0,
                y + 4.0
            );
        }
        let mut limit = String::new();
        for (index, step) in steps.iter().enumerate() {
            let x = LEFT + slot * index as f64;
            let mut below = 0.0;
            let parts =
                self.layers.iter().zip(values(step)).filter_map(|((name, _), value)| {
                    Some(format!("{name} {}", (self.format)(value?)))
                });
            let tip = format!(
                "Step {}: {}\n{}",
                step.number,
                parts.collect::<Vec<_>>().join(", "),
                super::remarks(step)
            );
            let _ = write!(svg, "<g><title>{}</title>", escaped(&tip));
            for (layer, value) in values(step)
                .into_iter()
                .enumerate()
                .filter_map(|(layer, value)| Some((layer, value?)))
            {
                let y = y(below + value);
                let height = HEIGHT * value / top;
                let _ = write!(
                    svg,
                    r#"<rect class="l{layer}" x="{:.2}" y="{y:.1}" width="{:.2}" height="{height:.1}"/>"#,
                    x + slot * 0.1,
                    slot * 0.8
                );
                below += value;
            }
            let middle = x + slot / 2.0;
            if !step.compactions.is_empty() {
                let _ =
                    write!(svg, r#"<path class="mark" d="M{middle:.1} {}l-5 -9h10z"/>"#, TOP - 4.0);
            }
            if index % steps.len().div_ceil(20) == 0 {
                let _ = write!(
                    svg,
                    r#"<text x="{middle:.1}" y="{}" text-anchor="middle">{}</text>"#,
                    TOP + HEIGHT + 16.0,
                    step.number
                );
            }
            svg.push_str("</g>");
            limit.extend(
                (self.limit)(step).map(|value| format!("M{x:.1} {:.1}h{slot:.2}", y(value))),
            );
        }
        let keys = self
            .layers
            .iter()
            .enumerate()
            .map(|(layer, (name, _))| format!("<span><i class=l{layer}></i>{name}</span>"));
        let window = if limit.is_empty() { "" } else { "<span><i class=line></i>window</span>" };
        format!(
            r#"<h2>{title}</h2><p class=legend>{}{window}<span><b>▼</b> compaction</span></p><svg role="img" aria-label="{title}" viewBox="0 0 {WIDTH} {}">{svg}<path class="limit" d="{limit}"/></svg>"#,
            keys.collect::<String>(),
            TOP + HEIGHT + 24.0,
            title = self.title,
        )
    }
}
