//! `token create`, `list` and `revoke`.

use anyhow::Result;
use hotplate_client::Client;
use hotplate_client::access::{CreateToken, ListTokens, RevokeToken, Scope, TokenInfo, grant};
use hotplate_client::did_you_mean;
use hotplate_client::host::Describe;
use hotplate_subcommand::{Global, Purpose, Session as _, output, paths};
use wildmatch::WildMatch;

use crate::args::{NewToken, TokenVerb};
use crate::session::Session;

pub async fn run(global: &Global, verb: TokenVerb) -> Result<()> {
    let session = Session::open(global, Purpose::Manage).await?;
    let client = &session.client;
    let outcome = match verb {
        TokenVerb::Create(token) => create(global, client, token).await,
        TokenVerb::List => list(global, client).await,
        TokenVerb::Revoke { name } => {
            let revoked = client.call(&RevokeToken { name: name.clone() }).await;
            revoked.map(|()| output::note(format_args!("revoked the token `{name}`"))).map_err(Into::into)
        }
    };
    session.close().await;
    outcome
}

async fn create(global: &Global, client: &Client, token: NewToken) -> Result<()> {
    let NewToken { name, admin, mut grants, commands, events, directories } = token;
    grants.extend(admin.then(|| grant::ADMIN.to_owned()));
    let directories =
        directories.iter().map(|path| paths::path_on_host(client, path)).collect::<Result<_>>()?;
    let [commands, events, directories] =
        [commands, events, directories].map(|list| Some(list).filter(|list| !list.is_empty()));
    let scope = Scope { grants, commands, events, directories };
    let created = client.call(&CreateToken { name, scope: scope.clone() }).await?;
    if global.json {
        output::json(&created)?
    } else {
        output::line(created.token)?
    }
    warn_of_misspellings(client, &scope).await;
    Ok(())
}

/// Only a warning, since the plugin that they are for may be added later.
async fn warn_of_misspellings(client: &Client, scope: &Scope) {
    let Ok(all) = client.call(&Describe {}).await else { return };
    let declared = all.commands.iter().filter_map(|command| command.info.grant.as_deref());
    let kinds: [(_, _, Vec<&str>); 3] = [
        ("grant", Some(&scope.grants), declared.chain(grant::STANDARD.iter().copied()).collect()),
        (
            "command",
            scope.commands.as_ref(),
            all.commands.iter().map(|command| &*command.info.name).collect(),
        ),
        ("event", scope.events.as_ref(), all.events.iter().map(|event| &*event.info.name).collect()),
    ];
    for (kind, given, known) in kinds {
        for glob in given
            .into_iter()
            .flatten()
            .filter(|glob| !known.iter().any(|name| WildMatch::new(glob).matches(name)))
        {
            output::note(format_args!(
                "warning: no loaded plugin has a {kind} `{glob}`{}",
                did_you_mean(glob, known.iter().copied())
            ));
        }
    }
}

async fn list(global: &Global, client: &Client) -> Result<()> {
    let tokens = client.call(&ListTokens {}).await?;
    if global.json {
        return output::json(&tokens);
    }
    let row = |TokenInfo { name, created_at, scope }| {
        let limit = |list: Option<Vec<String>>| list.map_or("all".to_owned(), |list| list.join(","));
        let grants = if scope.grants.is_empty() { "-".to_owned() } else { scope.grants.join(",") };
        [
            name,
            output::time(created_at),
            grants,
            limit(scope.commands),
            limit(scope.events),
            limit(scope.directories),
        ]
    };
    Ok(output::headed_table(
        ["TOKEN", "CREATED", "GRANTS", "COMMANDS", "EVENTS", "DIRECTORIES"],
        tokens.into_iter().map(row),
    )?)
}
