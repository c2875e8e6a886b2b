use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::diagnostic::Source;

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

#[test]
fn a_name_is_secret_by_its_last_word() {
    let secret = "password auth.rootPassword DB_PASSWORD PGPASSWORD --token apiKey API_KEY APIKey api.key clientSecret \
                  secret db_pass AWS_SECRET_ACCESS_KEY secretKey password2 users[0].password token.value \
                  SECRET_KEY_BASE DB_PASSWORD_OLD tokenBase64";
    for name in secret.split_whitespace() {
        assert!(is_secret_name(name), "{name}");
    }
    let plain = "key tls.key secret.key existingSecret auth.existingSecretKey imagePullSecret secretName passwordFile \
                 usePassword --no-password bypass PWD tokenTTL topologyKey value password.length database url_base new";
    for name in plain.split_whitespace() {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn a_value_is_found_in_every_spelling() {
    let redactor = Redactor::default();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "x&\"y\"z", "c": "on", "d": "it's me"}});
    redactor.learn_object(&secret);
    let shown = redactor.redact(
        r#"hunter2 aHVudGVyMg== x&"y"z x&\"y\"z x\u0026\"y\"z x\\u0026\\\"y\\\"z x%26%22y%22z it''s me it'\''s me on"#,
    );
    assert_eq!(shown, format!("{} on", [MASK; 9].join(" ")));
    for user in ["a", "ab", "abc"] {
        let login = BASE64_STANDARD.encode(format!("{user}:hunter2\n"));
        assert!(redactor.redact(&login).contains(MASK), "{user}");
    }
}

#[test]
fn text_gives_its_secrets_away_whether_or_not_it_parses() {
    for text in [
        "kubectl create secret generic Db_ --from-literal=p=marmot-1; true",
        "kubectl create secret generic a \\\n  --from-literal 'p=marmot-1'",
        "kubectl create secret generic a --from-literal=p=$(echo marmot-1)xq --from-file=$(echo kept)",
        "kind: Secret\ndata:\n  p: $(printf %s 'marmot-1' | base64)",
        "export DB_PASSWORD='marmot-1'",
        "./operator --token marmot-1 --verbose",
        "sh -c 'TOKEN=marmot-1 make kept'",
        "helm install a . --set kept=kept,auth.password=marmot-1,other=kept",
        "psql postgres://kept:marmot-1@kept/kept",
        "curl -H 'Authorization: Bearer marmot-1' kept",
        "kubectl patch secret a -p '{\"stringData\":{\"password\":\"marmot-1\"}}'",
        "auth:\n  password: marmot-1 # kept\n  user: kept",
        "env:\n- name: API_TOKEN\n  value: marmot-1\n- {name: USER, value: kept}",
        "kind: Secret\nstringData:\n  p: \"marmot-1\nmetadata:\n  name: kept\n---\ndata:\n  a: kept",
        "kind: Secret\nstringData:\n  p: |\n    marmot-1\ntype: kept",
        "kind: Secret\ndata:\n  p: bWFybW90LTE=",
        "{\"kind\": \"Secret\", \"stringData\": {\n\"a\": \"b\",\n\"p\": \"marmot-1\"}, \"type\": \"kept\"}",
    ] {
        let redactor = Redactor::default();
        redactor.learn_text(text);
        assert_eq!(redactor.redact("marmot-1 kept"), format!("{MASK} kept"), "{text}");
    }
}

#[test]
fn references_switches_and_placeholders_stay_readable() {
    let redactor = Redactor::default();
    redactor.learn_tree(&json!({
        "existingSecret": "my-db", "usePassword": "always", "automountServiceAccountToken": "false",
        "password": "${given}", "args": ["--token=$TOKEN", "--password", "--verbose"],
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "my-db", "key": "main"}}}],
    }));
    let text = "my-db always false ${given} $TOKEN --verbose main";
    assert_eq!(redactor.redact(text), text);
}

#[test]
fn a_servers_excerpt_never_shows_the_tail_of_a_value() {
    let redactor = Redactor::default();
    redactor.learn("marmot-has-a-value-that-is-longer-than-the-excerpt");
    let said =
        r#"error found in #10 byte of ...|excerpt"}|..., bigger context ...|-longer-than-the-excerpt"},"kind"|..."#;
    assert_eq!(redactor.redact(said), format!("error found in #10 byte of {MASK}, bigger context {MASK}"));
    let in_three_lines =
        "not a Secret: byte of ...|\"a\":1}}\n|..., bigger context ...|nd-of-it\",\"a\":1}}\n|... more";
    assert_eq!(redactor.redact(in_three_lines), format!("not a Secret: byte of {MASK}, bigger context {MASK} more"));
    assert_eq!(redactor.redact("a ConfigMap ...|shown\n|..."), "a ConfigMap ...|shown\n|...");
    assert_eq!(redactor.redact("run login marmot-has…"), format!("run login {MASK}…"));
}

#[test]
fn a_secret_that_a_program_prints_loses_its_whole_values() {
    for printed in [
        "apiVersion: v1\ndata:\n  .dockerconfigjson: VALUE\nkind: Secret\nmetadata:\n  name: a\n---\ndata:\n  a: kept",
        "{\n  \"kind\": \"Secret\",\n  \"data\": {\n    \"a\": \"VALUE\"\n  },\n  \"type\": \"kept\"\n}\n",
        "kind: Secret\nstringData:\n  a: |\n    VALUE",
    ] {
        let shown = Redactor::default().redact(&printed.replace("VALUE", "eyJhdXRocyI6e319"));
        assert_eq!(shown, printed.replace("VALUE", MASK));
    }
}

#[test]
fn a_command_names_a_variable_in_the_place_of_each_secret() {
    let redactor = Redactor::default();
    redactor.learn("mar mot");
    redactor.learn("core");
    let words =
        ["--set=a=1,db.password=it's,b=2", "--var", "user=mar mot", "--token", "abc", "--token=other", "../core", ""];
    let expected = r#"--set=a=1,db.password="${DB_PASSWORD:?}",b=2 --var user="${USER_SECRET:?}" --token "${TOKEN:?}" --token="${TOKEN_2:?}" ../core ''"#;
    assert_eq!(redactor.command_line(&owned(&words)), expected);
}

#[test]
fn what_a_cell_learns_reaches_error_messages_but_no_other_cell() {
    KNOWN.learn_word("--password=given-to-all");
    Redactor::of_a_cell().learn("met-in-one-cell");
    let text = "given-to-all met-in-one-cell";
    assert_eq!(KNOWN.redact(text), format!("{MASK} {MASK}"));
    assert_eq!(Redactor::of_a_cell().redact(text), format!("{MASK} met-in-one-cell"));
}

#[test]
fn a_temporary_path_loses_its_random_parts() {
    let redactor = Redactor::default();
    redactor.hide_folder(Path::new("/a b/run-x1"));
    assert_eq!(redactor.redact("in /a b/run-x1/cell-Ab3xYz/.tmp0aB1cD/app.yaml:3"), "in [temporary]/app.yaml:3");
}

#[test]
fn an_error_gives_the_line_of_a_secret_and_does_not_quote_it() {
    let error_at = |text: &str, message: &str| Source::new("a.yaml", text).span_at(text.len() - 1).error(message);
    for text in [
        "kind: Secret\nstringData:\n  p: @marmot-1",
        "kind: Secret\nstringData:\nmarmot-1",
        "a:\nb:\ntoken: marmot-1",
        "a:\nb:\n- {run: 'login --token=marmot-1', a: b}",
    ] {
        let rendered = error_at(text, "it is wrong").render(false);
        assert!(rendered.contains("a.yaml:3") && !rendered.contains("marmot"), "{rendered}");
    }
    let cut = error_at("token: marmot-12345", "expected a map, found `marmot-12`");
    assert_eq!(cut.to_string(), format!("a.yaml:1: expected a map, found `{MASK}`"));
    assert!(error_at("kind: Secret\n---\nname: @shown", "it is wrong").render(false).contains("name: @shown"));
}

#[test]
fn a_config_maps_literal_is_secret_only_by_its_name() {
    let secrets = Redactor::of_a_cell();
    secrets.learn_text("kubectl create configmap a --from-literal=phase=Failed --from-literal=token=marmot");
    secrets.learn_text(
        "kubectl create cm a --from-literal b=Running && kubectl create secret generic a --from-literal=b=beaver",
    );
    assert_eq!(secrets.redact("Failed Running marmot beaver"), "Failed Running [redacted] [redacted]");
}
