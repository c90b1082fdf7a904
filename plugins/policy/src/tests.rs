use hotplate_testing::{ErrorCode, Host, Result, Value, json};

fn guarded(table: &str) -> Result<Host> {
    let toml =
        format!("hooks = [{{ plugin = 'policy', commands = ['Deploy*'] }}]\n[plugins.policy]\n{table}");
    let host = Host::configured(&toml, [crate::PLUGIN])?;
    host.stand_in("Deploy", async |_, _: Value| Ok("deployed"))?;
    Ok(host)
}

#[test]
fn a_rule_denies_only_what_meets_all_its_conditions() -> Result<()> {
    let host = guarded("deny = [{ commands = ['Dep*'], data = { to.zone = 'eu-*', force = 'true' } }]")?;
    let deploy =
        |zone: &str, force: bool| host.call("Deploy", json!({ "to": { "zone": zone }, "force": force }));
    assert_eq!(deploy("eu-1", true).unwrap_err().code(), ErrorCode::Forbidden);
    assert_eq!(deploy("eu-1", false)?, "deployed");
    assert_eq!(deploy("us-1", true)?, "deployed");
    assert_eq!(host.call("Deploy", ())?, "deployed");
    Ok(())
}

#[test]
fn a_rule_holds_for_a_bare_value_and_for_fields_given_as_an_array() -> Result<()> {
    let host = guarded("deny = [{ commands = ['*'], data.target = 'prod*' }]")?;
    assert_eq!(host.call("Deploy", "staging")?, "deployed");
    for data in [json!("production"), json!(["production"])] {
        assert_eq!(host.call("Deploy", data).unwrap_err().code(), ErrorCode::Forbidden);
    }
    Ok(())
}

#[test]
fn a_relative_path_is_refused() {
    for table in ["audit_log = 'audit.log'", "deny = [{ commands = ['*'], directories = ['here'] }]"] {
        let refusal = guarded(table).err().unwrap().to_string();
        assert!(refusal.contains("must be an absolute path"), "{refusal}");
    }
}
