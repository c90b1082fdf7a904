//! Where programs usually keep their users' keys and logins.

use std::path::PathBuf;

/// A variable that can move a directory, that directory's usual place below the home, and what is secret in it.
/// An empty name is the whole of it.
const PLACES: &[(&str, &str, &[&str])] = &[
    // SSH, GnuPG and password stores.
    ("", ".ssh", &[""]),
    ("GNUPGHOME", ".gnupg", &[""]),
    ("PASSWORD_STORE_DIR", ".password-store", &[""]),
    ("XDG_DATA_HOME", ".local/share", &["keyrings", "kwalletd"]),
    ("XDG_CONFIG_HOME", ".config", &["op", "sops", "Bitwarden", "Bitwarden CLI", "1Password"]),
    ("", "", &[".netrc", ".pgpass", ".my.cnf", ".vault-token", ".pki"]),
    // Clouds.
    ("", "", &[".aws", ".oci", ".s3cfg", ".boto", ".fly/config.yml", ".pulumi/credentials.json"]),
    ("", "", &[".terraformrc", ".terraform.d/credentials.tfrc.json"]),
    ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", &[""]),
    ("AZURE_CONFIG_DIR", ".azure", &[""]),
    ("CLOUDSDK_CONFIG", ".config/gcloud", &[""]),
    ("XDG_CONFIG_HOME", ".config", &["doctl", "hcloud", "rclone"]),
    // Containers.
    ("DOCKER_CONFIG", ".docker", &["config.json"]),
    ("KUBECONFIG", ".kube", &[""]),
    ("XDG_CONFIG_HOME", ".config", &["containers/auth.json", "helm/registry", "helm/repositories.yaml"]),
    ("XDG_RUNTIME_DIR", ".config", &["containers/auth.json"]),
    // Git.
    ("", "", &[".git-credentials"]),
    ("GH_CONFIG_DIR", ".config/gh", &[""]),
    ("XDG_CONFIG_HOME", ".config", &["git/credentials", "gh", "glab-cli", "hub"]),
    // Package tools.
    ("", "", &[".npmrc", ".yarnrc.yml", ".pypirc", ".gem/credentials", ".m2/settings.xml"]),
    ("CARGO_HOME", ".cargo", &["credentials", "credentials.toml"]),
    ("GRADLE_USER_HOME", ".gradle", &["gradle.properties"]),
    ("HF_HOME", ".cache/huggingface", &["token", "stored_tokens"]),
    ("XDG_CONFIG_HOME", ".config", &["composer/auth.json", "pypoetry/auth.toml"]),
    ("XDG_DATA_HOME", ".local/share", &["uv/credentials", "gem/credentials"]),
    // Browsers and mail.
    ("", "", &[".mozilla", ".thunderbird", ".librewolf", ".var/app", "snap/firefox", "snap/chromium"]),
    (
        "XDG_CONFIG_HOME",
        ".config",
        &["mozilla", "chromium", "google-chrome", "BraveSoftware", "microsoft-edge"],
    ),
    ("XDG_CONFIG_HOME", ".config", &["vivaldi", "opera"]),
    // Coding agents.
    ("", "", &[".claude.json", ".gemini/oauth_creds.json", ".gemini/mcp-oauth-tokens.json", ".gemini/.env"]),
    ("", ".gemini", &["gemini-credentials.json"]),
    ("CLAUDE_CONFIG_DIR", ".claude", &[".credentials.json", ".claude.json"]),
    ("CODEX_HOME", ".codex", &["auth.json", ".credentials.json"]),
    ("XDG_DATA_HOME", ".local/share", &["opencode", "kilo"]),
    ("XDG_CONFIG_HOME", ".config", &["github-copilot"]),
];

/// Both where a variable has moved them and at their usual places, whether or not they exist.
pub fn usual_credentials() -> Vec<PathBuf> {
    let mut places = Vec::new();
    for (variable, below_home, names) in PLACES {
        let moved = std::env::var_os(variable).unwrap_or_default();
        let usual = std::env::home_dir().map(|home| home.join(below_home));
        for base in std::env::split_paths(&moved).chain(usual).filter(|base| base.is_absolute()) {
            places.extend(names.iter().map(|name| base.join(name).components().collect::<PathBuf>()));
        }
    }
    places.sort_unstable();
    places.dedup();
    places
}
