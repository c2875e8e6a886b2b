//! Characters that look like a space or a line end in an editor, and that programs read otherwise.

use crate::diagnostic::InputError;

/// Text that is copied from a web page or a chat brings these along.
const FALSE_SPACES: [(char, &str); 5] = [
    ('\u{a0}', "a no-break space (U+00A0)"),
    ('\u{2007}', "a figure space (U+2007)"),
    ('\u{200b}', "a zero-width space (U+200B)"),
    ('\u{202f}', "a narrow no-break space (U+202F)"),
    ('\u{3000}', "an ideographic space (U+3000)"),
];

fn is_false_space(character: char) -> bool {
    FALSE_SPACES.iter().any(|(known, _)| *known == character)
}

/// The name of a character in the text that only looks like a space.
pub(crate) fn false_space_in(text: &str) -> Option<&'static str> {
    let (_, name) = FALSE_SPACES.iter().find(|(character, _)| text.contains(*character))?;
    Some(name)
}

/// Whether unquoted text that opens a line has a false space where YAML needs a real one: as its indentation, after
/// its `-`, or after its key.
pub(super) fn breaks_structure(text: &str) -> bool {
    let Some((before, _)) = text.split_once(is_false_space) else { return false };
    before.is_empty() || before == "-" || (before.ends_with(':') && !before.contains(' '))
}

/// Names a false space in the error's line as its likely cause.
pub(crate) fn explain(error: InputError) -> InputError {
    let Some(span) = &error.span else { return error };
    let line = span.source.text.lines().nth((span.line as usize).saturating_sub(1)).unwrap_or_default();
    match false_space_in(line) {
        Some(name) => error.help(format!("this line has {name}; replace it with an ordinary space")),
        None => error,
    }
}

/// The text with LF for each CR that ends a line alone, or none if it has no such line. Nothing in it moves.
pub fn with_line_feeds(text: &str) -> Option<String> {
    let has_lone_return = text.split("\r\n").any(|part| part.contains('\r'));
    if !has_lone_return {
        return None;
    }
    let parts: Vec<String> = text.split("\r\n").map(|part| part.replace('\r', "\n")).collect();
    Some(parts.join("\r\n"))
}
