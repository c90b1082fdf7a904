use hotplate_runner::{BRIEF, LIST_MODELS};
use hotplate_testing::{Error, Host, Result, Value, json};

#[test]
fn a_stock_client_is_answered_whether_or_not_the_models_can_be_listed() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let models = json!({ "small": { "contextWindow": 8, "supportsPromptCache": true } });
    let listed = models.clone();
    host.stand_in(LIST_MODELS, move |_, _: Value| std::future::ready(Ok(listed.clone())))?;
    assert_eq!(host.call("GetModels", ())?["models"], models);
    assert_eq!(host.event("modelsResponse").payload, json!([models]));

    host.stand_in(LIST_MODELS, async |_, _: Value| Err::<(), _>(Error::failed("no agent")))?;
    assert_eq!(host.call("GetModels", ()).unwrap_err().to_string(), "no agent");
    assert_eq!(host.event("modelsResponse").payload, json!([{}]));
    Ok(())
}

#[test]
fn an_edited_slash_command_needs_no_reload() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let directory = host.workspace().join(".roo/commands");
    std::fs::create_dir_all(&directory)?;
    for wording in ["Check the locks.", "Check the logs."] {
        std::fs::write(directory.join("audit.md"), wording)?;
        let brief = host.begin_as_plugin(BRIEF, json!({ "prompt": "/audit" })).finish()?;
        assert!(brief["prompt"].as_str().unwrap().contains(wording), "{brief}");
    }
    Ok(())
}
