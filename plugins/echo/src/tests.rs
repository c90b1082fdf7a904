use hotplate_testing::{ErrorCode, Host, Result, json};

#[test]
fn echo_answers_and_announce_publishes() -> Result<()> {
    let (host, text) = (Host::start([crate::PLUGIN])?, json!({ "text": "hi" }));
    assert_eq!(host.call("Echo", &text)?, text);
    assert!(host.events().is_empty());
    host.call("Announce", &text)?;
    assert_eq!(host.event("announced").payload, text);
    assert_eq!(host.call("Echo", json!({ "text": 1 })).unwrap_err().code(), ErrorCode::InvalidData);
    Ok(())
}
