//! Every setting is a flag, a variable and a key in the TOML file.

use std::collections::BTreeMap;
use std::mem;

use aws_sdk_sqs::types::QueueAttributeName;
use ferryq_tests::{Cluster, Key, Node, ROOT_KEY, Refusal, ferryq};

fn variable(flag: &str) -> String {
    format!("FERRYQ_{}", flag.to_uppercase().replace('-', "_"))
}

/// Creates a queue, whose URL and ARN show the public URL, the account and the region.
async fn url_and_arn(node: &Node) -> (String, String) {
    let client = node.client();
    let url = client.create_queue().queue_name("jobs").send().await.unwrap().queue_url.unwrap();
    let request = client.get_queue_attributes().queue_url(&url);
    let reply = request.attribute_names(QueueAttributeName::QueueArn).send().await.unwrap();
    (url, reply.attributes.unwrap()[&QueueAttributeName::QueueArn].clone())
}

async fn assert_requires_a_key(node: &Node) {
    let stranger = node.client_with(Key { id: "UNKNOWN", secret: "unknown" });
    assert_eq!(Refusal::of(stranger.list_queues().send().await), Refusal::unknown_key());
}

#[tokio::test]
async fn nodes_set_up_by_flags_by_variables_and_by_file_form_one_cluster() {
    let mut cluster = Cluster::plan(3).await;
    cluster.set("region", "eu-north-1").set("account-id", "123456789012");
    let public_url = cluster[0].endpoint();
    cluster.set("public-url", &public_url);

    let flags = mem::take(&mut cluster[1].flags).into_iter();
    cluster[1].variables = flags.map(|(flag, value)| (variable(&flag), value)).collect();

    let flags = mem::take(&mut cluster[2].flags).into_iter();
    let lines: Vec<_> = flags.map(|(flag, value)| format!("{flag} = {value:?}")).collect();
    let file = cluster.write_file("ferryq.toml", &(lines.join("\n") + "\ncheckpoint-mib = 8\n"));
    cluster[2].set("config", file);

    cluster.start().await;
    for node in &cluster.nodes {
        let (url, arn) = url_and_arn(node).await;
        assert_eq!(url, format!("{public_url}/123456789012/jobs"));
        assert_eq!(arn, "arn:aws:sqs:eu-north-1:123456789012:jobs");
        assert_requires_a_key(node).await;
    }
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let mut cluster = Cluster::plan(1).await;
    let file = "region = 'from-file-1'\naccount-id = '111111111111'\n";
    let file = cluster.write_file("ferryq.toml", file);
    let node = &mut cluster[0];
    node.variables.insert(variable("config"), file);
    node.variables.insert(variable("region"), "from-variable-1".to_owned());
    node.variables.insert(variable("account-id"), "222222222222".to_owned());
    node.set("region", "from-flag-1").start().await;
    assert_eq!(url_and_arn(node).await.1, "arn:aws:sqs:from-flag-1:222222222222:jobs");
}

#[tokio::test]
async fn secrets_can_be_read_from_files() {
    let mut cluster = Cluster::plan(3).await;
    for flag in ["cluster-secret", "access-key-id", "secret-access-key"] {
        let file = cluster.write_file(flag, &format!("{}\n", cluster[0].flags[flag]));
        cluster[0].unset(flag);
        cluster[0].variables.insert(format!("{}_FILE", variable(flag)), file.clone());
        cluster[1].unset(flag);
        cluster[1].set(&format!("{flag}-file"), file);
    }
    // The third node proves that the secret was read, and has no key to give to the others.
    cluster[2].unset_key();
    cluster.start().await;
    for node in &cluster.nodes {
        node.create_queue("jobs").await;
        assert_requires_a_key(node).await;
    }
}

#[tokio::test]
async fn a_misspelt_key_or_a_missing_file_is_named_in_the_error() {
    let mut cluster = Cluster::plan(1).await;
    let file = cluster.write_file("ferryq.toml", "regoin = 'eu-north-1'\n");
    let node = &mut cluster[0];
    assert!(node.set("config", &file).start_up_error().await.contains("regoin"));
    node.unset("config");

    let missing = format!("{file}.missing");
    node.unset("secret-access-key");
    node.set("secret-access-key-file", &missing);
    assert!(node.start_up_error().await.contains(&missing));
}

fn keygen() -> BTreeMap<String, String> {
    let output = ferryq().arg("keygen").output().unwrap();
    assert!(output.status.success());
    let printed = String::from_utf8(output.stdout).unwrap();
    let pairs = printed.lines().map(|line| line.split_once('=').unwrap());
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[tokio::test]
async fn keygen_prints_fresh_variables_that_secure_a_cluster() {
    let (variables, others) = (keygen(), keygen());
    assert_eq!(variables.len(), 3);
    assert!(variables.iter().all(|(name, value)| others[name] != *value));

    let mut cluster = Cluster::plan(3).await;
    for node in &mut cluster.nodes {
        node.unset_key().unset("cluster-secret");
        node.variables = variables.clone();
    }
    cluster.start().await;
    let id = &variables["FERRYQ_ACCESS_KEY_ID"];
    let key = Key { id, secret: &variables["FERRYQ_SECRET_ACCESS_KEY"] };
    cluster[1].client_with(key).create_queue().queue_name("jobs").send().await.unwrap();
    let refused = cluster[1].client_with(ROOT_KEY).list_queues().send().await;
    assert_eq!(Refusal::of(refused), Refusal::unknown_key());
}
