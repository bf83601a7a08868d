//! One round of the SQS actions whose size varies, over the Query protocol.

use anyhow::Result;

use super::{Size, Stopwatch, borrowed, entries};
use crate::sqs::{Api, MAX_BATCH, element, form};

pub async fn repeat(watch: &mut Stopwatch, size: &Size, full: &str) -> Result<()> {
    let mut call = async |action: &str, members: &[(&str, &str)]| {
        let request = form(action, members.iter().copied().chain([("QueueUrl", full)]));
        watch.call_as(&format!("{action} (Query)"), Api::Query("sqs"), action, request).await
    };
    let body = "b".repeat(size.body_bytes);
    let message = [("MessageBody", &*body)];
    call("SendMessage", &message).await?;
    let batch = entries("SendMessageBatchRequestEntry", [&message[..]; MAX_BATCH]);
    call("SendMessageBatch", &borrowed(&batch)).await?;
    let received = call("ReceiveMessage", &[("MaxNumberOfMessages", "10")]).await?;
    call("DeleteMessage", &[("ReceiptHandle", &element(&received, "ReceiptHandle")?)]).await?;
    call("GetQueueAttributes", &[("AttributeName.1", "All")]).await?;
    for action in ["ListQueues", "ListDeadLetterSourceQueues"] {
        call(action, &[("MaxResults", "1000")]).await?;
    }
    Ok(())
}
