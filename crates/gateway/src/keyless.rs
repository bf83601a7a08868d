//! Guards a node that has no key. It listens only on loopback, but a web page can make a browser
//! on the same machine call it, directly or by a name that the page's owner points at 127.0.0.1.

use std::net::IpAddr;

use ferryq_service::{ErrorKind, Result};
use http::header::{HOST, ORIGIN, REFERER};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Uri};

pub(crate) fn admit(headers: &HeaderMap, peer: IpAddr, public_url: Option<&str>) -> Result<()> {
    // Reached only while the key that a node was started with has yet to take effect.
    if !peer.to_canonical().is_loopback() {
        return Err(ErrorKind::ServiceUnavailable
            .with("This node has no access key yet, so it serves only its own machine."));
    }
    let public = public_url.and_then(|url| Some(url.split_once("://")?.1));
    let is_public = |host: &str| public.is_some_and(|public| public.eq_ignore_ascii_case(host));
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    if host.is_some_and(|host| !is_loopback(host) && !is_public(host)) {
        return Err(ErrorKind::AccessDenied.with(
            "This node has no access key, so it refuses a foreign Host header. Use 127.0.0.1 or \
             localhost, or make a key with `ferryq keygen`.",
        ));
    }

    let is_own_page = |url: &HeaderValue| {
        let url = Uri::try_from(url.as_bytes()).ok().filter(|url| url.scheme().is_some());
        let page = url.as_ref().and_then(Uri::authority);
        page.is_some_and(|page| host.is_some_and(|host| page == host) || is_public(page.as_str()))
    };
    let site = headers.get("sec-fetch-site");
    if site.is_some_and(|site| site != "same-origin" && site != "none")
        || ![ORIGIN, REFERER].into_iter().filter_map(|name| headers.get(name)).all(is_own_page)
    {
        return Err(ErrorKind::AccessDenied.with(
            "This node has no access key, so it refuses requests from other sites' pages. Make a \
             key with `ferryq keygen`.",
        ));
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => name.rsplit('.').next().is_some_and(|top| top.eq_ignore_ascii_case("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use http::HeaderName;

    use super::*;

    fn admits(name: &'static str, value: &'static str) -> bool {
        let mut headers =
            HeaderMap::from_iter([(HOST, HeaderValue::from_static("localhost:9324"))]);
        headers.insert(HeaderName::from_static(name), HeaderValue::from_static(value));
        admit(&headers, Ipv4Addr::LOCALHOST.into(), Some("https://queues.example")).is_ok()
    }

    #[test]
    fn a_host_must_be_loopback_or_the_public_one() {
        for host in ["127.0.0.2:1", "[::1]:1", "LOCALHOST", "sqs.localhost:1", "queues.example"] {
            assert!(admits("host", host), "{host}");
        }
        for host in ["", "a.example", "localhost.example", "127.0.0.1.example", "192.0.2.1:9324"] {
            assert!(!admits("host", host), "{host}");
        }
    }

    #[test]
    fn a_browser_is_served_only_for_the_nodes_own_pages() {
        for (name, value, admitted) in [
            ("origin", "http://localhost:9324", true),
            ("origin", "https://queues.example", true),
            ("origin", "http://localhost:3000", false),
            ("origin", "null", false),
            ("referer", "http://localhost:9324/console", true),
            ("referer", "http://a.example/localhost:9324", false),
            ("sec-fetch-site", "none", true),
            ("sec-fetch-site", "same-site", false),
            ("sec-fetch-site", "cross-site", false),
        ] {
            assert_eq!(admits(name, value), admitted, "{name}: {value}");
        }
    }

    #[test]
    fn another_machine_is_never_served() {
        assert!(admit(&HeaderMap::new(), Ipv4Addr::new(192, 0, 2, 1).into(), None).is_err());
    }
}
