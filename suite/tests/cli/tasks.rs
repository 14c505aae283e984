//! Each command on tools that run as tasks.

use serde_json::json;

use crate::project::Project;

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

#[test]
fn call_gives_the_end_of_a_task() {
    for revision in REVISIONS {
        let call = |tool: &str| {
            let line = format!("call --format json --spec {revision} --tool {tool}");
            Project::new().run_on_reference(&line, "--mode tasks").json()["call"].take()
        };
        let echoed = call("task_echo --arg text=hello");
        assert_eq!(echoed["result"]["content"], json!([{"type": "text", "text": "hello"}]), "{revision}");
        assert_eq!(echoed["result"].get("_meta"), None, "the id of the task would unsettle a snapshot");
        assert_eq!(call("task_confirm")["result"]["content"][0]["text"], "Went ahead.", "{revision}");
        assert_eq!(call("task_fail")["outcome"], "tool_error", "{revision}");
        assert_eq!(call("task_break")["error"]["code"], -32602, "{revision}");
    }
}

#[test]
fn a_scenario_follows_a_task_and_gives_up_on_one_that_does_not_end() {
    for revision in REVISIONS {
        let run = |more: &str, serve: &str| {
            let scenario = format!("name: task\nsteps: [{{call: task_echo, arguments: {{text: hi}}, {more}}}]");
            let project = Project::new().with_file("task.yaml", &scenario);
            project.run_on_reference(&format!("run --spec {revision} --scenario task.yaml"), serve)
        };
        run("expect: {result: {content: [{text: hi}]}}", "--mode tasks").ends(0, "");
        run("timeout: 2s", "--mode endless-task").ends(1, "a task that had not ended after 2s");
    }
}

#[test]
fn bench_counts_the_ends_of_tasks() {
    for revision in REVISIONS {
        let flags = "--tool task_echo --arg text=hi --time 200ms --warmup 0s --concurrency 2 --format json";
        let run = Project::new().run_on_reference(&format!("bench --spec {revision} {flags}"), "--mode tasks");
        let bench = &run.ends(0, "").json()["bench"];
        assert!(bench["ok"] == bench["requests"] && bench["ok"] != 0, "{bench}");
    }
}

#[test]
fn a_server_without_tasks_is_held_to_none_of_their_rules() {
    let run = Project::new().run_on_reference("check --rule tasks/* --format json", "--mode portable");
    assert!(run.rules("skip").len() > 50 && run.rules("untested").is_empty() && run.rules("fail").is_empty());
    // Any request of the server shows this one.
    assert_eq!(run.rules("pass"), ["tasks/client-support-checked"]);
}
