//! index.html: one file with no script, in which a link's fragment opens a cell.

mod phases;
mod probes;
mod view;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value};
use minijinja::{Environment, UndefinedBehavior};

use super::{Report, text};

pub fn render(report: &Report) -> anyhow::Result<String> {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    // Every value passes through here, so no template can forget to clean or escape one.
    templates.set_formatter(|out, state, value| match value.as_str().filter(|_| !value.is_safe()).map(text::clean) {
        Some(std::borrow::Cow::Owned(cleaned)) => minijinja::escape_formatter(out, state, &Value::from(cleaned)),
        _ => minijinja::escape_formatter(out, state, value),
    });
    templates.add_template("page.html", include_str!("page.html"))?;
    templates.add_template("parts.html", include_str!("parts.html"))?;
    templates.add_template("style.css", include_str!("style.css"))?;
    Ok(templates.get_template("page.html")?.render(Serde(view::Page::new(report)))?)
}
