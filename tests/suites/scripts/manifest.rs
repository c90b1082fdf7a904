//! What makes a standard plugin special, as a script declares it.

use crate::support::*;

const PYTHON: &str = "from hotplate import command, on_demand
on_demand()
@command('Open')
def shown() -> int: return 1
@command('Secretive', hidden_from_mcp=True)
def hidden() -> int: return 2
";
const JAVASCRIPT: &str = "import { command, onDemand } from 'hotplate';
onDemand();
command('Open', () => 1);
command('Secretive', { hiddenFromMcp: true }, () => 2);
";

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_script_can_sleep_and_keep_a_command_from_mcp() {
    for (file, source) in [("plugins/own.plugin.py", PYTHON), ("plugins/own.plugin.mjs", JAVASCRIPT)] {
        let sandbox = Sandbox::for_scripts(&[TASKS]);
        sandbox.save(file, source);
        let token =
            sandbox.configure("listeners.http.address = 0\nlimits.plugin_idle = '100ms'").token(&["agent"]);
        let host = sandbox.serve();
        let mut peer = host.connect();
        for _ in 0..2 {
            wait_until("it is asleep", || peer.plugin("own")["asleep"] == true);
            assert_eq!(peer.ok("Secretive", json!(null)), 2);
        }
        let listing = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
        let tools = host.http(&token).mcp_session().request("POST /mcp", listing).text();
        assert_eq!(
            ["\"Open\"", "Secretive", "StartNewTask"].map(|name| tools.contains(name)),
            [true, false, false],
            "{tools}"
        );
    }
}
