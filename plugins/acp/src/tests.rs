use hotplate_testing::{Host, Result, Value, json};

#[test]
fn a_secret_given_by_reference_is_masked_whatever_its_variable_is_called() -> Result<()> {
    let toml = r#"
        [plugins.acp.agents.noisy]
        command = ["/bin/sh", "-c", "echo $PLAIN and $LOGIN >&2; exit 1"]
        env.PLAIN = "ordinary-setting"
        env.LOGIN = { command = ["/bin/echo", "planted-secret"] }
    "#;
    let host = Host::configured(toml, [crate::PLUGIN])?;
    let failure = host.begin_as_plugin("models.noisy", json!({})).finish().unwrap_err().to_string();
    assert!(failure.contains("ordinary-setting and [redacted]"), "{failure}");
    Ok(())
}

#[test]
fn an_agent_is_a_runner_from_the_moment_it_is_configured() -> Result<()> {
    let mut host = Host::start([crate::PLUGIN])?;
    let has_it = |host: &Host| -> Result<bool> {
        let is_it = |command: &Value| command["name"] == "runner.ours";
        Ok(host.call("Describe", ())?["commands"].as_array().unwrap().iter().any(is_it))
    };
    assert!(!has_it(&host)?);
    host.configure("plugins.acp.agents.ours.preset = 'opencode'")?;
    assert!(has_it(&host)?);
    let refusal = host.configure("plugins.acp.agents.ours.preset = 'opencod'").unwrap_err().to_string();
    assert!(refusal.contains("did you mean `opencode`?") && has_it(&host)?, "{refusal}");
    Ok(())
}
