use serde_json::json;

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// One request a second: `+` is served, `-` fails and `?` is misrouted.
fn history(requests: &str) -> History {
    let mut history = History::default();
    for (second, mark) in (0..).zip(requests.chars()) {
        let sample = match mark {
            '+' => Sample::Served,
            '-' => Sample::Failed(format!("at {second}")),
            _ => Sample::Misrouted,
        };
        history.add(at(second), at(second), sample);
    }
    history
}

fn gaps(requests: &str) -> Vec<(i64, u64)> {
    history(requests).gaps.iter().map(|gap| (gap.since.as_second(), gap.length().as_secs())).collect()
}

#[test]
fn an_outage_lasts_until_the_answers_are_good_again() {
    assert_eq!(gaps("++--+++++-+"), [(2, 2), (9, 1)]);
    assert_eq!(history("++--+++++-+").downtime().as_secs(), 3);
    assert_eq!(gaps("+-++-++-+++++"), [(1, 7)]);
    assert_eq!(gaps("++??++"), []);
    assert_eq!(history("+--+").gaps[0].message, "at 1");
}

#[test]
fn an_outage_at_the_end_is_followed_until_it_is_over_or_too_long() {
    let allowed = Duration::from_secs(2);
    assert_eq!(history("+-").beyond(Duration::ZERO).count(), 1);
    assert!(history("+--").is_undecided(allowed) && history("+--+").is_undecided(allowed));
    assert!(!history("+--+++++").is_undecided(allowed) && !history("+-----").is_undecided(allowed));
    assert_eq!([history("+--+++++").beyond(allowed).count(), history("+----").beyond(allowed).count()], [0, 1]);
}

#[test]
fn answers_are_read_whole_or_not_at_all() {
    let read = |text: &str, is_whole| read_response(text.as_bytes(), is_whole).map(|it| (it.status.unwrap(), it.body));
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\npr\r\n6\r\necious\r\n";
    assert_eq!(read(&format!("{chunked}0\r\n\r\n"), true).unwrap(), (200, "precious".into()));
    assert_eq!(read("HTTP/1.0 503 No\n\nbusy", true).unwrap(), (503, "busy".into()));
    for cut in [chunked, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"] {
        assert_eq!(read(cut, true).unwrap_err(), "the answer was cut short");
        assert!(read(cut, false).is_ok());
    }
    assert!(read("-ERR unknown command\r\n", true).unwrap_err().contains("not HTTP"));
}

#[test]
fn the_proxy_is_blamed_only_for_routes_that_are_long_out_of_date() {
    let pod = |ip| json!({"status": {"podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}});
    let (both, one) = (["a".to_owned(), "b".to_owned()], ["a".to_owned()]);
    let mut backends = Backends::default();
    backends.update([pod("a"), pod("b")].iter(), at(0));
    assert!(!backends.were_misrouted(&both, at(9)) && backends.were_misrouted(&[], at(9)));
    backends.update([pod("a")].iter(), at(10));
    assert!(!backends.were_misrouted(&both, at(11)) && backends.were_misrouted(&both, at(12)));
    assert!(!backends.were_misrouted(&one, at(12)));
    // With no Pod to answer, the application is down whatever the proxy does.
    backends.update([].iter(), at(20));
    assert!(!backends.were_misrouted(&both, at(30)) && !backends.were_misrouted(&[], at(30)));
}

#[test]
fn routes_are_read_from_the_rules_of_one_port() {
    let rules = r#"
-A KUBE-SERVICES ! -s 10.244.0.0/16 -d 10.96.0.7/32 -p tcp -m comment --comment "a/kv cluster IP" -m tcp --dport 80 -j KUBE-MARK-MASQ
-A KUBE-SERVICES -d 10.96.0.7/32 -p tcp -m comment --comment "a/kv cluster IP" -m tcp --dport 80 -j KUBE-SVC-A
-A KUBE-SVC-A -m statistic --mode random --probability 0.50000000000 -j KUBE-SEP-B
-A KUBE-SVC-A -j KUBE-SEP-C
-A KUBE-SEP-B -s 10.244.1.2/32 -j KUBE-MARK-MASQ
-A KUBE-SEP-B -p tcp -m tcp -j DNAT --to-destination 10.244.1.2:8080
-A KUBE-SEP-C -p tcp -m tcp -j DNAT --to-destination 10.244.2.2:8080
"#;
    assert_eq!(routed_to(rules, "10.96.0.7", 80).unwrap(), ["10.244.1.2", "10.244.2.2"]);
    assert_eq!(routed_to(rules, "10.96.0.7", 8), Some(Vec::new()));
    assert_eq!(routed_to("", "10.96.0.7", 80), None);
}

#[test]
fn an_outage_is_followed_to_see_whether_it_stays_even_where_none_is_allowed() {
    assert!(history("+-").is_undecided(Duration::ZERO) && history("+-----+").is_undecided(Duration::ZERO));
    assert!(!history("+-----").is_undecided(Duration::ZERO));
    assert!(history("+-----").open_gap().is_some() && history("+-+++++").open_gap().is_none());
}

#[test]
fn the_proxy_is_an_excuse_only_if_the_service_answers_again() {
    assert!(history("+++++??").is_undecided(Duration::ZERO) && history("+??++").is_undecided(Duration::ZERO));
    assert!(!history("+??+++++").is_undecided(Duration::ZERO));
    assert_eq!(history("+??+++++").excused(), [at(1), at(2)]);
    assert_eq!(history("+?+??-----").excused(), [at(1)]);
}
