//! badge.svg: the supported range, for a README.

use super::Report;
use super::support::Standing;
use crate::results::Exit;

const LABEL: &str = "Kubernetes";

/// Its words say all that its colour does. None of them come from the user, so none need escaping.
pub fn render(report: &Report) -> String {
    let support = &report.support;
    let is_supported = !support.versions(Standing::Supported).is_empty();
    let shown = if is_supported { Standing::Supported } else { Standing::PartlyTested };
    let other_nodes = support.other_nodes();
    let mut value = match support.ranges_by_node(shown) {
        (real, simulated) if simulated.is_empty() => real,
        (real, simulated) if real.is_empty() => format!("{simulated} ({other_nodes})"),
        (real, simulated) => format!("{real}; {simulated} ({other_nodes})"),
    };
    if value.is_empty() {
        value = if support.is_conclusive() { "none" } else { "unknown" }.into();
    } else if !is_supported {
        value = format!("partly tested on {value}");
    }
    let (colour, note) = match report.results.exit() {
        Exit::Failed => ("#c62828", format!(" · {} failing", super::text::ranges(support.versions(Standing::Failing)))),
        Exit::Fine if is_supported => ("#1a7f37", String::new()),
        Exit::Fine => ("#57606a", String::new()),
        Exit::Broken | Exit::BadInput => ("#9a6700", " · incomplete".into()),
    };
    value.push_str(&note);

    // `textLength` fits the text to this estimate, whatever font the viewer has.
    let length = |text: &str| text.chars().map(|it| if " .,()·il".contains(it) { 4 } else { 7 }).sum::<usize>();
    let (label_length, value_length) = (length(LABEL), length(&value));
    let (left, right) = (label_length + 12, value_length + 12);
    let (width, value_x) = (left + right, left + 6);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img" aria-label="{LABEL}: {value}">
  <title>{LABEL}: {value}</title>
  <clipPath id="round"><rect width="{width}" height="20" rx="3"/></clipPath>
  <g clip-path="url(#round)">
    <rect width="{left}" height="20" fill="#3d444d"/>
    <rect x="{left}" width="{right}" height="20" fill="{colour}"/>
  </g>
  <g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
    <text x="6" y="14" textLength="{label_length}">{LABEL}</text>
    <text x="{value_x}" y="14" textLength="{value_length}">{value}</text>
  </g>
</svg>
"##
    )
}
