use autoclaw_core::prelude::*;

#[autoclaw_core::skill]
fn undescribed() {}

/// A slip.
#[autoclaw_core::skill(readonly)]
fn misspelt(cx: &Context<u8>) -> u8 {
    *cx.deps()
}

/// A pattern.
#[autoclaw_core::skill]
fn pair((left, right): (u8, u8)) -> u8 {
    left + right
}

/// An owned context.
#[autoclaw_core::skill]
fn owns(_cx: Context) {}

/// No schema.
#[autoclaw_core::skill]
fn vague(_text: impl Into<String>) {}

/// A borrowed result.
#[autoclaw_core::skill]
fn borrows(text: &str) -> Result<&str> {
    Ok(text)
}

type Attempt = Result<u8, String>;

/// A result in disguise.
#[autoclaw_core::skill]
fn disguised() -> Attempt {
    Ok(1)
}

/// A borrow inside another.
#[autoclaw_core::skill]
fn nested(_words: &[&str]) {}

struct Shop;

impl Shop {
    /// A method.
    #[autoclaw_core::skill]
    fn open(&self) {}
}

#[autoclaw_core::skill(read_only)]
struct NoFunction;

fn main() {
    let _ = Skills::new().skill::<Undescribed>().skill_with::<Misspelt, _>(1).skill::<Pair>();
}
