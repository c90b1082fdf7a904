use hotplate_testing::{ErrorCode, Host, Result, json};

#[test]
fn a_bad_setup_table_names_its_key() {
    let cases = [
        ("repository = 'here', command = ['x']", "setup[0].repository"),
        ("repository = '/r', command = []", "setup[0].command"),
        ("repository = '/r', command = ['x'], timeout = '0s'", "setup[0].timeout"),
        ("repository = '/r', comand = ['x']", "did you mean `command`"),
    ];
    for (entry, named) in cases {
        let refusal =
            Host::configured(&format!("plugins.worktrees.setup = [{{ {entry} }}]"), [crate::PLUGIN]);
        let refusal = refusal.err().unwrap().to_string();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn outside_a_repository_there_is_nothing_to_list_and_nothing_can_be_made() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    assert_eq!(host.call("ListWorktrees", json!({ "all": true }))?, json!([]));
    let refusal = host.call("CreateWorktree", ()).unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::InvalidData);
    assert!(refusal.to_string().contains("cannot find a git checkout"));
    Ok(())
}
