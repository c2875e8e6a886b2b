use super::*;

/// The text less the prelude, with a short mark for each note.
fn marked(text: &str) -> String {
    let watched = ShellText::parse(text).watched().text;
    let (_, wrapped) = watched.split_once("export -f kubematrix_note; ").unwrap();
    wrapped.replace("kubematrix_note ", "#").replace(" $?;", ";")
}

#[test]
fn a_negation_is_wrapped_as_bash_groups_it() {
    for (text, expected) in [
        ("! a\nb", "{ ! a || #0; }\nb"),
        ("! a 2>&1 | b >c # why\nd", "{ ! a 2>&1 | b >c || #0; } # why\nd"),
        ("for a in b; do ! c; done", "for a in b; do { ! c || #0; }; done"),
        ("! a <<EOF\n! b\nEOF\nc", "{ ! a <<EOF || #0; }\n! b\nEOF\nc"),
        ("! a <<EOF | b\nc\nEOF\nd", "{ ! a <<EOF | b || #0; }\nc\nEOF\nd"),
    ] {
        assert_eq!(marked(text), expected);
    }
    assert_eq!(ShellText::parse("a && ! b >c; d").stopping_at_negations(), "a && { ! b >c || false; }; d");
}

#[test]
fn text_whose_failures_bash_sees_stays_as_it_is() {
    for text in [
        "a; ! b",
        "! a || exit 1; b",
        "if ! a; then b; fi; c",
        "! a; status=$?; b",
        "x=$(a | b); c",
        "a & wait $!",
        "cat <<'EOF'\n$(a)\n! b\nEOF\nc",
        "cat <<EOF\n\\$(a)\nEOF\nc",
        "echo '$(a)' \"\\$(b)\"",
        "until [ \"$(a)\" = b ]; do sleep 1; done",
        "for a in 1 2; do b && break; sleep 1; done",
        "! { a; b; }; c",
    ] {
        assert_eq!(marked(text), text);
    }
}

#[test]
fn only_a_line_that_looks_like_a_command_is_a_folded_one() {
    let folds = |written: &str| folded_line(&ShellText::parse(&written.replace("\n  ", " ")), written).is_some();
    for written in
        ["echo a\n  kubectl get b", "mine a\n  mine b", "# why\n  a", "a >b\n  test c", "export A=b\n  helm c"]
    {
        assert!(folds(written), "{written}");
    }
    for written in [
        "kubectl get\n  pods\n  -o name",
        "kubectl get pods |\n  grep a",
        "a &&\n  kubectl get b;\n  test c",
        "kubectl exec a --\n  test -f b",
        "timeout 9\n  kubectl get a",
        "echo \"a\n  test b\"",
        "A=b\n  kubectl get c",
        "echo a\nkubectl get b",
    ] {
        assert!(!folds(written), "{written}");
    }
}

#[test]
fn an_operator_in_a_list_is_warned_of_unless_a_program_takes_it() {
    let warns = |line: &str| operator_among(&line.split(' ').collect::<Vec<_>>()).is_some();
    assert!(["a | b", "a && b", "a > b", "kubectl exec a -- b | c"].into_iter().all(warns));
    assert!(!["a b|c", "find . -exec a ;", "awk -F | a", "tr | ,"].into_iter().any(warns));
}

#[test]
fn an_inner_shell_is_warned_of_if_it_would_pass_over_a_failure() {
    let warns = |text: &str| !ShellText::parse(text).lost_failures().is_empty();
    assert!(["a | xargs -I{} sh -c 'b {}; echo c'", "kubectl exec a -- /bin/bash -lc \"b; c\""].into_iter().all(warns));
    for text in ["sh -ec 'a; b'", "sh -c 'echo a; b'", "sh -c 'a || exit 1; b'", "sh -c 'a && b'", "bash a.sh 'b; c'"] {
        assert!(!warns(text), "{text}");
    }
}

#[test]
fn a_failure_that_is_sure_to_be_lost_is_warned_of() {
    let warns = |text: &str| !ShellText::parse(text).lost_failures().is_empty();
    for text in [
        "timeout 20 bash <<'EOS'\na\necho b\nEOS\n",
        r"find . -name '*.yaml' -exec kubectl apply -f {} \;",
        "a || { echo failed >&2; exit; }\nb",
        "failed=0\na | while read -r b; do\n  c || failed=1\ndone\nexit $failed",
    ] {
        assert!(warns(text), "{text}");
    }
    for text in [
        "bash -e <<EOS\na\nb\nEOS\n",
        "bash a.sh <<EOS\na\nb\nEOS\n",
        "cat <<EOS\na\nb\nEOS\n",
        r"find . -exec kubectl apply -f {} +; find . -exec cat {} \;",
        "a || { echo failed; exit 1; }; a || exit; a && { echo done; exit; }",
        "while read -r b; do c || failed=1; done < <(a); exit $failed",
        "a | while read -r b; do c=$b; d $c; done; c=1; d $c",
    ] {
        assert!(!warns(text), "{text}");
    }
}
