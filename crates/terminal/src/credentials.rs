//! How a command proves who it is to a server, and whom it trusts.

pub use rioni_client::Credentials;

/// Makes a struct of flags whose names start with `$flag`, and their variables with `$variable`.
#[macro_export]
macro_rules! credential_flags {
    ($name:ident, $flag:expr, $variable:expr, $is_global:literal, $heading:expr) => {
        $crate::credential_flags! {
            @ $name, $flag, $variable, $is_global, $heading;
            token: String, "token", "TOKEN", "TOKEN", "A bearer token";
            token_file: std::path::PathBuf, "token-file", "TOKEN_FILE", "FILE", "A file with the token, read again for each request";
            token_url: url::Url, "token-url", "TOKEN_URL", "URL", "Get and renew tokens at this endpoint, by client credentials";
            client_id: String, "client-id", "CLIENT_ID", "TEXT", "The client at that endpoint";
            client_secret: String, "client-secret", "CLIENT_SECRET", "TEXT", "That client's secret";
            client_secret_file: std::path::PathBuf, "client-secret-file", "CLIENT_SECRET_FILE", "FILE", "A file that holds it";
            scope: String, "token-scope", "TOKEN_SCOPE", "TEXT", "The scopes to ask for, separated by spaces";
            audience: String, "token-audience", "TOKEN_AUDIENCE", "TEXT", "The audience to ask for, as Auth0 wants";
            token_ca_file: std::path::PathBuf, "token-ca-file", "TOKEN_CA_FILE", "FILE", "Trust only the certificate authorities in this PEM file for that endpoint";
            ca_file: std::path::PathBuf, "ca-file", "CA_FILE", "FILE", "Trust only the certificate authorities in this PEM file";
        }
    };
    (@ $name:ident, $flag:expr, $variable:expr, $is_global:literal, $heading:expr;
     $($field:ident: $kind:ty, $long:literal, $env:literal, $value:literal, $help:literal;)+) => {
        #[derive(clap::Args)]
        #[command(next_help_heading = $heading)]
        pub struct $name {$(
            #[arg(long = concat!($flag, $long), id = concat!($flag, $long), env = concat!($variable, $env), hide_env_values = true,
                  global = $is_global, value_name = $value, help = $help)]
            $field: Option<$kind>,
        )+}

        impl $name {
            pub fn given(&self) -> $crate::credentials::Credentials {
                $crate::credentials::Credentials { $($field: self.$field.clone(),)+ }
            }
        }
    };
}
