//! Users' files, places in them, and errors that point at those places.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use encoding_rs::{Encoding, UTF_8};

use crate::redact::{KNOWN, MASK, Redactor, is_placeholder, search};

/// The size limit of scenario.yaml, a file of steps and matrix.toml.
pub const SETTINGS_LIMIT: u64 = 1 << 20;
/// The size limit of a manifest.
pub const MANIFEST_LIMIT: u64 = 64 << 20;
/// Longer lines are not quoted: laying them out is slow and nobody reads them.
const QUOTED_LINE_LIMIT: usize = 2000;

/// The text of a file.
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), text: text.into() })
    }

    pub fn read(path: &Path, limit: u64) -> Result<Arc<Self>, InputError> {
        let file = File::open(path).map_err(|error| unreadable(path, &error))?;
        Self::from_reader(path, file, limit)
    }

    /// Reads UTF-8, or whatever a byte-order mark announces.
    pub fn from_reader(path: &Path, reader: impl Read, limit: u64) -> Result<Arc<Self>, InputError> {
        let mut bytes = Vec::new();
        reader.take(limit + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
        if bytes.len() as u64 > limit {
            return Err(InputError::new(format!("{} is larger than the limit of {} MiB", shown(path), limit >> 20)));
        }
        let (text, encoding, malformed): (_, &Encoding, _) = UTF_8.decode(&bytes);
        let source = Self::new(path, text);
        match source.text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed) {
            Some(at) => {
                Err(source.span_at(at).error(format!("this is not valid {}", encoding.name())).help("save it as UTF-8"))
            }
            None => Ok(source),
        }
    }

    /// The place of one byte. It counts lines, so it is for errors and not for every token.
    pub(crate) fn span_at(self: &Arc<Self>, at: usize) -> Span {
        let at = self.text.floor_char_boundary(at);
        Span::new(self, at..at, self.text[..at].matches('\n').count() + 1)
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> InputError {
    InputError::new(format!("cannot read {}: {error}", shown(path)))
}

/// A path as messages show it: relative to the working directory where it lies below it.
pub fn shown(path: &Path) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    match relative.unwrap_or(path) {
        path if path.as_os_str().is_empty() => ".".into(),
        path => path.display().to_string(),
    }
}

/// A place in a file. It prints as `file:line`.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    start: u32,
    end: u32,
    pub line: u32,
}

impl Span {
    pub fn new(source: &Arc<Source>, bytes: std::ops::Range<usize>, line: usize) -> Self {
        Self { source: source.clone(), start: bytes.start as u32, end: bytes.end as u32, line: line as u32 }
    }

    pub fn error(&self, message: impl Into<String>) -> InputError {
        InputError::new(message).or_at(self)
    }

    /// The same for the same place, even if its file has been read twice.
    pub(crate) fn key(&self) -> (PathBuf, u32) {
        (self.source.path.clone(), self.start)
    }

    /// What stands there.
    pub fn text(&self) -> &str {
        self.source.text.get(self.start as usize..self.end as usize).unwrap_or_default()
    }

    /// The first line of the span, and the part of that line which the span covers.
    fn quote(&self) -> (&str, std::ops::Range<usize>) {
        let text = &self.source.text;
        let start = text.floor_char_boundary(self.start as usize);
        let first = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let last = text[start..].find(['\r', '\n']).map_or(text.len(), |at| start + at);
        let end = text.floor_char_boundary(self.end as usize).clamp(start, last);
        (&text[first..last], start - first..end - first)
    }

    /// The YAML document in which the span begins.
    fn document(&self) -> &str {
        let text = &self.source.text;
        let start = text.floor_char_boundary(self.start as usize);
        let first = text[..start].rfind("\n---").map_or(0, |at| at + 1);
        let last = text[start..].find("\n---").map_or(text.len(), |at| start + at);
        &text[first..last]
    }

    /// Whether the span's line may be shown. No line of a Secret may: one that is malformed could hold anything.
    fn may_be_quoted(&self) -> bool {
        let (line, document) = (self.quote().0, self.document());
        let is_secret = |value: &String| !value.is_empty() && !is_placeholder(value) && line.contains(value.as_str());
        let is_in_a_secret = document.lines().any(|line| line.starts_with("kind:") && search::names_a_secret(line));
        line.len() <= QUOTED_LINE_LIMIT
            && !is_in_a_secret
            && search::in_text(line).iter().all(|value| value.is_empty() || is_placeholder(value))
            && !search::in_text(document).iter().any(is_secret)
            && KNOWN.redact(line) == line
    }

    /// A message about this place, less the secrets here and the parts of them that it puts between backticks.
    fn without_secrets(&self, message: &str) -> String {
        let (values, secrets) = (search::in_text(self.document()), Redactor::default());
        secrets.learn_text(self.document());
        let mut parts: Vec<&str> = message.split('`').collect();
        for quoted in parts.iter_mut().skip(1).step_by(2) {
            if quoted.len() > 3 && values.iter().any(|value| value.starts_with(*quoted) && !is_placeholder(value)) {
                *quoted = MASK;
            }
        }
        secrets.redact(&parts.join("`"))
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source) && (self.start, self.end) == (other.start, other.end)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", shown(&self.source.path), self.line)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Something wrong in what the user wrote. It ends a command with exit code 2.
#[derive(Clone, Debug)]
pub struct InputError {
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
}

impl InputError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, help: None }
    }

    /// Gives the error a place, unless it has a more exact one.
    pub(crate) fn or_at(mut self, span: &Span) -> Self {
        self.span.get_or_insert_with(|| span.clone());
        self
    }

    /// The error's words, for a caller that will give them a place.
    pub(crate) fn without_place(self) -> String {
        Self { span: None, ..self }.to_string()
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the choice that `found` was probably meant to be, or else lists the choices.
    pub(crate) fn suggest<S: AsRef<str>>(self, found: &str, choices: impl IntoIterator<Item = S>) -> Self {
        const LISTED: usize = 24;
        let choices: Vec<String> = choices.into_iter().map(|choice| choice.as_ref().to_owned()).collect();
        let typed: String = found.to_lowercase().chars().take(200).collect();
        let nearest = choices
            .iter()
            .map(|choice| (strsim::jaro_winkler(&typed, &choice.to_lowercase()), choice))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((likeness, choice)) if likeness > 0.8 => self.help(format!("did you mean `{choice}`?")),
            Some(_) if choices.len() <= LISTED => self.help(format!("expected one of: {}", choices.join(", "))),
            _ => self,
        }
    }

    /// The error for a terminal, with the line quoted.
    pub fn render(&self, colour: bool) -> String {
        self.render_as(Level::ERROR, "error", colour)
    }

    /// The same for something that is legal, but probably not meant.
    pub fn render_warning(&self, colour: bool) -> String {
        self.render_as(Level::WARNING, "warning", colour)
    }

    fn render_as(&self, level: Level<'_>, label: &str, colour: bool) -> String {
        let Some(span) = self.span.as_ref().filter(|span| span.may_be_quoted()) else {
            return KNOWN.redact(&format!("{label}: {self}"));
        };
        let (line, marked) = span.quote();
        let message = span.without_secrets(&self.message);
        let snippet = Snippet::source(line)
            .line_start(span.line as usize)
            .path(shown(&span.source.path))
            .annotation(AnnotationKind::Primary.span(marked));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let report = [level.primary_title(&message).element(snippet).elements(help)];
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        KNOWN.redact(&renderer.render(&report))
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.span {
            Some(span) => write!(f, "{span}: {}", span.without_secrets(&self.message))?,
            None => f.write_str(&self.message)?,
        }
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for InputError {}
