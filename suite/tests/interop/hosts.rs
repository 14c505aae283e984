//! What the stores of hosts miss in the published app servers.

use crate::{project::Project, servers::target};

#[test]
#[ignore = "needs fixtures/servers/install"]
fn chatgpt_and_claude_name_the_annotations_that_the_app_servers_lack() {
    for server in ["app-time", "app-budget", "app-monitor"] {
        for host in ["chatgpt", "claude"] {
            let line = format!("check --spec 2025-11-25 --host {host} --rule hosts/* {}", target(server, "stdio"));
            Project::new().run(&line).ends(1, "it lacks readOnlyHint, destructiveHint, openWorldHint");
        }
    }
}
