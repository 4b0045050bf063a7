//! Bare reqwest: it sends as many bytes as an agent would, and parses nothing.

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let steps = work::number("STEPS");
    let deltas = work::number("DELTAS");
    let url = work::setting("URL");
    // Each request is longer than the last by the same amount, and they add up to BYTES.
    let growth = work::number("BYTES") * 2 / (steps * (steps + 1)).max(1);
    let filler: &[u8] = vec![b' '; 400 + growth * steps].leak();
    let client = reqwest::Client::builder().no_proxy().build().expect("a client");
    work::measure(async |is_warm_up| {
        for step in 0..=if is_warm_up { 0 } else { steps } {
            let kind = if step == steps && !is_warm_up { "answer" } else { "call" };
            let request = client.post(format!("{url}/{kind}")).body(&filler[..400 + growth * step]);
            let mut reply = request.send().await.expect("a reply");
            while reply.chunk().await.expect("its body").is_some() {}
        }
        deltas
    })
    .await;
}
