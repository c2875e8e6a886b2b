//! What a user's own arguments for Helm mean, read as Helm reads them.

/// The last `-n` or `--namespace`.
pub fn namespace(args: &[String]) -> Option<&str> {
    let mut namespace = None;
    for (at, arg) in args.iter().enumerate() {
        if let ("-n" | "--namespace", joined) = split(arg) {
            namespace = joined.or(args.get(at + 1).map(String::as_str));
        }
    }
    namespace
}

pub fn is_dry_run(args: &[String]) -> bool {
    let last = args.iter().map(|arg| split(arg)).rfind(|(flag, _)| *flag == "--dry-run");
    last.is_some_and(|(_, value)| !matches!(value, Some("none" | "false")))
}

/// Those that change which chart is rendered, or what it renders to.
pub fn shaping(args: &[String]) -> Vec<&String> {
    const WITH_VALUE: [&str; 6] = ["-f", "--values", "-n", "--namespace", "--repo", "--version"];
    let mut kept = Vec::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let (flag, joined) = split(arg);
        let takes_value =
            flag.starts_with("--set") || flag.starts_with("--post-renderer") || WITH_VALUE.contains(&flag);
        if takes_value || ["--no-hooks", "--devel"].contains(&flag) {
            kept.push(arg);
        }
        if takes_value && joined.is_none() {
            kept.extend(args.next());
        }
    }
    kept
}

/// A flag and the value that is joined to it, as in `--namespace=a`, `-n=a` and `-na`.
fn split(arg: &str) -> (&str, Option<&str>) {
    if let Some((flag @ ("-n" | "-f"), value)) = arg.split_at_checked(2)
        && !value.is_empty()
    {
        return (flag, Some(value.strip_prefix('=').unwrap_or(value)));
    }
    arg.split_once('=').map_or((arg, None), |(flag, value)| (flag, Some(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn a_value_follows_its_flag_or_is_joined_to_it() {
        for line in ["-n a", "-na", "-n=a", "--namespace a", "-n b --namespace=a"] {
            assert_eq!(namespace(&words(line)), Some("a"), "{line}");
        }
        let args = words("--atomic -fa.yaml --set a=b --timeout 1m --version=2 --no-hooks");
        assert_eq!(shaping(&args), ["-fa.yaml", "--set", "a=b", "--version=2", "--no-hooks"]);
    }

    #[test]
    fn a_dry_run_can_be_switched_off() {
        assert!(["--dry-run", "--dry-run=server"].iter().all(|line| is_dry_run(&words(line))));
        assert!(!["--wait", "--dry-run=none", "--dry-run --dry-run=false"].iter().any(|line| is_dry_run(&words(line))));
    }
}
