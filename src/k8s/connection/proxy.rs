//! Chooses the proxy for a server by the rules of Go's `net/http`, which are kubectl's.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

/// Returns the proxy to use, if any: the kubeconfig's `proxy-url`, or else the one that the environment names.
pub fn choose(server: &Uri, proxy_url: Option<&str>, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    if let Some(url) = proxy_url {
        return parse(url, "`proxy-url`").map(Some);
    }
    let either_case =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty());
    let (name, default_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let server = Server { ip: ip_address(&host), host, port: server.port_u16().unwrap_or(default_port) };

    let no_proxy = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if server.is_loopback() || no_proxy.split(',').any(|entry| server.matches(entry.trim())) {
        return Ok(None);
    }
    either_case(name).map(|url| parse(&url, name)).transpose()
}

/// Parses a proxy URL. The error leaves the URL out, since it may hold a password.
fn parse(url: &str, setting: &str) -> Result<Uri> {
    let url = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() };
    url.with_context(|| format!("{setting} is not a URL"))
}

fn ip_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

struct Server {
    host: String,
    ip: Option<IpAddr>,
    port: u16,
}

impl Server {
    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip.is_some_and(|ip| ip.is_loopback())
    }

    /// Whether one entry of `NO_PROXY` covers this server. An entry that makes no sense covers nothing.
    fn matches(&self, entry: &str) -> bool {
        if entry == "*" {
            return true;
        }
        if let Ok(network) = entry.parse::<IpNet>() {
            return self.ip.is_some_and(|ip| network.contains(&ip));
        }
        let host = match entry.rsplit_once(':') {
            // The colons of a bare IPv6 address do not set off a port.
            Some((host, port)) if ip_address(entry).is_none() => {
                if !port.is_empty() && port != self.port.to_string() {
                    return false;
                }
                host.trim_matches(['[', ']'])
            }
            _ => entry,
        };
        if self.ip.is_some() {
            return self.ip == ip_address(host);
        }
        match host.strip_prefix("*.").or(host.strip_prefix('.')) {
            Some(parent) => self.is_subdomain_of(parent),
            None => !host.is_empty() && (self.host == host || self.is_subdomain_of(host)),
        }
    }

    fn is_subdomain_of(&self, domain: &str) -> bool {
        self.host.ends_with(&format!(".{domain}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into());
        choose(&server.parse().unwrap(), None, variable).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_follows_the_rules_of_go() {
        let direct = true;
        let proxied = false;
        for (server, no_proxy, expected) in [
            ("api.corp.test", "", proxied),
            ("api.corp.test.", ",", proxied),
            ("api.corp.test", "other.test,, API.corp.test ,", direct),
            ("api.corp.test", "corp.test", direct),
            ("api.corp.test", ".corp.test", direct),
            ("api.corp.test", "*.corp.test", direct),
            ("api.corp.test", "orp.test", proxied),
            ("api.corp.test", "*corp.test", proxied),
            ("corp.test", ".corp.test", proxied),
            ("api.corp.test", "other.test,*", direct),
            ("api.corp.test", "corp.test:443", direct),
            ("api.corp.test:6443", "corp.test:443", proxied),
            ("api.corp.test", "https://api.corp.test,:443,192.0.2.0/99", proxied),
            ("192.0.2.7", "192.0.2.7", direct),
            ("192.0.2.7", "192.0.2.1/24", direct),
            ("192.0.2.7", "192.0.2.128/25", proxied),
            ("192.0.2.7", "2.7", proxied),
            ("192.0.2.7:6443", "192.0.2.7:6443", direct),
            ("192.0.2.7:6443", "192.0.2.7:443", proxied),
            ("[2001:db8::1]", "2001:db8:0::1", direct),
            ("[2001:db8::1]", "[2001:db8::1]:443", direct),
            ("[2001:db8::1]", "2001:db8::/32", direct),
            ("[2001:db8::1]", "2001:db8::2", proxied),
            ("localhost:6443", "", direct),
            ("127.0.0.2", "", direct),
            ("[::1]", "", direct),
        ] {
            let proxy = chosen(&format!("https://{server}"), &[("HTTPS_PROXY", "proxy.test"), ("no_proxy", no_proxy)]);
            assert_eq!(proxy.is_none(), expected, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let variables =
            [("HTTPS_PROXY", ""), ("https_proxy", "secure.test:3128"), ("HTTP_PROXY", "socks5://plain.test")];
        assert_eq!(chosen("https://api.test", &variables).unwrap(), "http://secure.test:3128/");
        assert_eq!(chosen("http://api.test", &variables).unwrap(), "socks5://plain.test/");
        assert_eq!(chosen("http://api.test", &variables[..2]), None);
    }
}
