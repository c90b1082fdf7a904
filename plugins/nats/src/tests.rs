use hotplate_testing::{ErrorCode, Host, Result, json};

#[test]
fn without_a_url_it_does_nothing_and_its_commands_say_so() -> Result<()> {
    let host = Host::configured("plugins.nats = { capacity = 4, events = ['*'] }", [crate::PLUGIN])?;
    let refusal = host.call("GetFleet", ()).unwrap_err();
    assert_eq!(
        (refusal.code(), &*refusal.to_string()),
        (ErrorCode::Unavailable, "this host is in no fleet; set plugins.nats.url")
    );
    assert_eq!(host.call("GetStatus", ())?["jobs"], json!([]));
    Ok(())
}

#[test]
fn a_bad_setting_is_named_and_no_password_is_repeated() {
    let cases = [
        ("url = 'http://here'", "url: expected nats://"),
        ("url = ''", "url: expected nats://"),
        ("url = 'nats://a:4222,'", "url: expected nats://"),
        ("url = 'nats://me:hunter2@here'", "put credentials in"),
        ("name = 'a.b'", "name: it is part of a subject"),
        ("fleet = ''", "fleet: it is part of a subject"),
        ("password = 'hunter2'", "must be set together"),
        ("tls_ca = 'ca.pem'", "tls_ca: the path must be absolute"),
        ("max_attempts = 0", "max_attempts"),
        ("capacty = 1", "did you mean `capacity`"),
    ];
    for (setting, named) in cases {
        let refusal = Host::configured(&format!("[plugins.nats]\n{setting}"), [crate::PLUGIN])
            .err()
            .unwrap()
            .to_string();
        assert!(refusal.contains(named) && !refusal.contains("hunter2"), "{refusal}");
    }
}
