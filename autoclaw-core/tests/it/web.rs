//! The skills for the web. Every request goes to a server of the test's own.

use autoclaw_core::{
    builtin::{Fetcher, Searxng, WebFetch, WebSearch, is_public},
    json,
    prelude::*,
};
use autoclaw_testkit::server::{HttpReply, MockServer};

use crate::fixtures::*;

async fn fetch(fetcher: Fetcher, url: &str) -> Result<String> {
    let skills = Skills::new().skill_with::<WebFetch, _>(fetcher);
    Ok(one_call(skills, "web_fetch", json!({"url": url})).await?.to_text().into())
}

#[test]
fn only_public_addresses_are_public() {
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.169.254 172.31.255.255 \
                   192.168.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 \
                   64:ff9b::10.0.0.1 2002:a00:1:: 2001::1 2001:db8::1 fc00::1 fd00:ec2::254 \
                   fe80::1 ff02::1";
    let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 2606:4700::1 ::ffff:8.8.8.8 \
                  64:ff9b::8.8.8.8";
    for (list, expected) in [(private, false), (public, true)] {
        for address in list.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[tokio::test]
async fn a_private_address_is_refused_by_number_by_name_and_after_a_redirect() {
    let inner = MockServer::start(|_| HttpReply::text(200, "private")).await.unwrap();
    let url = inner.url();
    let target = inner.url();
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let refused = fetch(Fetcher::new(), &url.replace("127.0.0.1", host)).await;
        assert_eq!(refused.unwrap_err().code(), Code::PermissionDenied, "{host}");
    }
    let outer = MockServer::start(move |_| HttpReply::text(302, "").header("location", &target))
        .await
        .unwrap();
    let allowing = |fetcher: Fetcher, server: &MockServer| {
        fetcher.allow_host(server.url().replace("http://", ""))
    };
    let fetcher = allowing(Fetcher::new(), &outer);
    assert_eq!(
        fetch(fetcher.clone(), &outer.url()).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    assert!(inner.received().is_empty());
    assert_eq!(fetch(allowing(fetcher, &inner), &outer.url()).await.unwrap(), "private");
}

#[tokio::test]
async fn a_page_comes_as_text_and_anything_else_as_a_coded_error() {
    let server = MockServer::start(|request| match request.path.as_str() {
        "/page" => {
            HttpReply::text(200, &b"<script>x()</script><h1>Caf\xe9</h1><a href=/menu>Menu</a>"[..])
                .header("content-type", "text/html; charset=ISO-8859-1")
        }
        "/table" => HttpReply::text(
            200,
            &b"<meta charset=gbk><table><tr><td>\xc3\xa8<td>Q1<td>Q2<tr><td>Pens<td><td>5</table>"
                [..],
        )
        .header("content-type", "text/html"),
        "/wide" => {
            HttpReply::text(200, "<meta charset=utf-16>é").header("content-type", "text/html")
        }
        "/quote" => {
            HttpReply::text(200, "<meta charset=gbk>é").header("content-type", "text/plain")
        }
        "/feed" => HttpReply::text(200, &b"<?xml version='1.0' encoding='ISO-8859-1'?>\xe9"[..])
            .header("content-type", "application/rss+xml"),
        "/deep" => {
            HttpReply::text(200, "<div>".repeat(100_000)).header("content-type", "text/html")
        }
        "/packed" => HttpReply::text(200, "x").header("content-encoding", "gzip"),
        "/loop" => HttpReply::text(302, "").header("location", "/loop"),
        "/scheme" => HttpReply::text(302, "").header("location", "file:///no/such/file"),
        "/endless" => HttpReply::text(200, "").then_repeat(vec![b'x'; 1 << 16]),
        "/zip" => HttpReply::text(200, "PK").header("content-type", "application/zip"),
        _ => HttpReply::text(404, ""),
    });
    let server = server.await.unwrap();
    let get = async |path| {
        fetch(Fetcher::new().allow_host("127.0.0.1"), &format!("{}{path}", server.url())).await
    };
    let page = get("/page").await.unwrap();
    assert!(page.contains("# Café") && page.contains("/menu") && !page.contains("x()"), "{page}");
    let table = get("/table").await.unwrap().replace(' ', "");
    assert!(table.contains("猫│Q1│Q2") && table.contains("Pens││5"), "{table}");
    for path in ["/wide", "/quote", "/feed"] {
        assert!(get(path).await.unwrap().contains('é'), "{path}");
    }
    for (path, code) in [
        ("/deep", Code::BadResponse),
        ("/packed", Code::BadResponse),
        ("/loop", Code::BadResponse),
        ("/scheme", Code::InvalidInput),
        ("/endless", Code::BadResponse),
        ("/zip", Code::InvalidInput),
        ("/gone", Code::NotFound),
    ] {
        assert_eq!(get(path).await.unwrap_err().code(), code, "{path}");
    }
}

#[tokio::test]
async fn a_search_goes_to_searxng_with_its_query_as_text() {
    let hit =
        json!({"title": "Tea", "url": "https://tea.example/", "content": "Leaves.", "engine": "e"});
    let server = MockServer::script([
        HttpReply::json(200, &json!({"results": [hit, hit]})),
        HttpReply::text(403, "Forbidden"),
        HttpReply::json(200, &json!({"results": [], "unresponsive_engines": [["e", "timeout"]]})),
    ]);
    let server = server.await.unwrap();
    let skills = Skills::new().skill_with::<WebSearch, _>(Searxng::new(&server.url()).unwrap());
    let search =
        || one_call(skills.clone(), "web_search", json!({"query": "a&format=csv", "limit": 1}));
    let expected = json!([{"snippet": "Leaves.", "title": "Tea", "url": "https://tea.example/"}]);
    assert_eq!(search().await.unwrap().value(), &expected);
    assert_eq!(server.received()[0].path, "/search?q=a%26format%3Dcsv&format=json");
    assert!(search().await.unwrap_err().hint().unwrap().contains("search.formats"));
    assert_eq!(search().await.unwrap_err().code(), Code::Server);
}
