//! The in-process harness, driven by seeded bytes in place of libFuzzer.

use arbitrary::{Arbitrary, Unstructured};
use mcp_assay::{
    driver::Options,
    fuzz::{Conversation, Harness, Violation},
};
use mcp_assay_fixtures::{Behaviour, serve_stream};

fn first_violation(faults: &[String], inputs: usize) -> Option<Violation> {
    let behaviour = Behaviour::new(faults, &["workshop".into()]).unwrap();
    let options = Options { deny_tools: vec!["test_*".into(), "give_up_waiting".into()], ..Options::default() };
    let serve = move |stream| {
        let (input, output) = tokio::io::split(stream);
        serve_stream(behaviour.clone(), input, output)
    };
    let mut harness = Harness::new(options, serve).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    (0..inputs).find_map(|_| {
        let bytes: Vec<_> = std::iter::repeat_with(|| rng.u8(..)).take(200).collect();
        harness.play(&Conversation::arbitrary(&mut Unstructured::new(&bytes)).unwrap()).unwrap()
    })
}

#[test]
fn a_correct_server_breaks_no_rule() {
    assert_eq!(first_violation(&[], 400).map(|violation| violation.to_string()), None);
}

#[test]
fn a_violation_comes_with_its_scenario() {
    let violation = first_violation(&["deep/empty-average".into()], 20_000).unwrap().to_string();
    assert!(violation.contains("tools/structured-content-conforms") && violation.contains("average"), "{violation}");
}
