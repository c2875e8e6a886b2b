use serde::Deserialize;
use serde_json::json;

use super::*;

fn documents(text: &str) -> Result<Vec<Node>, InputError> {
    parse(&Source::from_reader(Path::new("a.yaml"), text.as_bytes(), 1 << 20)?)
}

#[test]
fn every_recorded_document_reads_as_kubectl_read_it() {
    let rows = include_str!("../../tests/data/yaml-parity.jsonl").lines();
    assert_eq!(rows.clone().count(), 86);
    for row in rows {
        let row: Value = serde_json::from_str(row).unwrap();
        let read = documents(row["yaml"].as_str().unwrap())
            .and_then(|all| all.iter().map(|node| Ok(node.to_json()?["v"].take())).collect::<Result<Value, _>>());
        match read {
            Ok(values) => assert!(same(&values, &row["v"]), "{}: {values}", row["name"]),
            Err(error) => assert_eq!(row["refused"], true, "{}: {error}", row["name"]),
        }
    }
}

/// Go prints floats beyond 2^53 in their shortest form, which reads back as an integer.
fn same(read: &Value, recorded: &Value) -> bool {
    read == recorded || (read[0].is_f64() && read[0].as_f64() == recorded[0].as_f64())
}

#[test]
fn utf16_reads_like_utf8_and_other_encodings_are_refused_with_a_line() {
    let utf16: Vec<u8> = "\u{feff}a: é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let source = Source::from_reader(Path::new("a.yaml"), &utf16[..], 100).unwrap();
    assert_eq!(parse(&source).unwrap()[0].to_json().unwrap(), json!({"a": "é"}));
    let error = Source::from_reader(Path::new("a.yaml"), &b"a: 1\nb: \xe9\n"[..], 100).err().unwrap();
    assert_eq!(error.to_string(), "a.yaml:2: this is not valid UTF-8; save it as UTF-8");
}

#[test]
fn nesting_is_limited_also_through_aliases() {
    let nested = |depth: usize, inside: &str| format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(documents(&nested(200, "x")).is_ok());
    assert!(documents(&nested(201, "x")).unwrap_err().message.contains("200 levels"));
    let through_alias = format!("a: &a {}\nb: {}", nested(150, "x"), nested(150, "*a"));
    assert!(documents(&through_alias).unwrap_err().message.contains("200 levels"));
}

#[derive(Debug, Deserialize, PartialEq)]
struct Settings {
    versions: Vec<String>,
    count: Option<u32>,
}

#[test]
fn our_own_types_keep_spelling_and_refuse_strange_keys() {
    let read = |text: &str| documents(text).unwrap()[0].read::<Settings>().map_err(|error| error.to_string());
    assert_eq!(read("versions: 1.20"), Ok(Settings { versions: vec!["1.20".into()], count: None }));
    assert_eq!(read("versions: []\ncuont: 1").unwrap_err(), "a.yaml:2: unknown key `cuont`; did you mean `count`?");
    assert_eq!(read("versions: a\nversions: b").unwrap_err(), "a.yaml:2: `versions` is given twice");
    assert_eq!(read("versions: a\ncount:").unwrap_err(), "a.yaml:2: expected a whole number, 0 or more, found nothing");
    let toml = parse_toml(&Source::new("m.toml", "versions = [1.20]\ncount = 3")).unwrap();
    assert_eq!(toml.read::<Settings>().unwrap(), Settings { versions: vec!["1.20".into()], count: Some(3) });
}

#[test]
fn a_no_break_space_is_named_with_its_line() {
    for (text, line) in [
        ("metadata:\n\u{a0}\u{a0}name: a\n", 2),
        ("metadata:\n  labels:\n  \u{a0} a: b\n", 3),
        ("a: 1\nb:\u{a0}2\nc: 3\n", 2),
        ("steps:\n  - run:\u{a0}date\n", 2),
        ("steps:\n  -\u{a0}run: date\n", 2),
    ] {
        let error = documents(text).unwrap_err().to_string();
        assert!(error.contains("no-break space"), "{text:?}: {error}");
        assert!(error.starts_with(&format!("a.yaml:{line}:")) || error.contains("line before"), "{text:?}: {error}");
    }
    let unread = documents("versions: a\ncount: \u{a0}1").unwrap()[0].read::<Settings>().unwrap_err();
    assert!(unread.to_string().contains("no-break space"), "{unread}");
    let toml = parse_toml(&Source::new("m.toml", "count\u{a0}= 3")).unwrap_err();
    assert!(toml.to_string().contains("no-break space"), "{toml}");
    assert!(documents("a: Note:\u{a0}10\u{a0}km\nb: |\n  \u{a0}c\nd:\n  - 10\u{a0}km").is_ok());
}
