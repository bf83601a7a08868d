//! The digests that SDKs check against what they sent or were given.

use md5::Digest;

use crate::payload::Attribute;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Md5(pub [u8; 16]);

impl Md5 {
    pub fn to_hex(self) -> [u8; 32] {
        let mut text = [0; 32];
        hex::encode_to_slice(self.0, &mut text).expect("16 bytes make 32 digits");
        text
    }

    pub(crate) fn of(body: &[u8]) -> Self {
        Self(md5::Md5::digest(body).into())
    }

    /// The attributes must be in order of name. There is no digest of none.
    pub(crate) fn of_attributes(attributes: &[Attribute]) -> Option<Self> {
        fn add_with_length(hasher: &mut md5::Md5, bytes: &[u8]) {
            hasher.update((bytes.len() as u32).to_be_bytes());
            hasher.update(bytes);
        }

        if attributes.is_empty() {
            return None;
        }
        let mut hasher = md5::Md5::new();
        for attribute in attributes {
            add_with_length(&mut hasher, attribute.name.as_bytes());
            add_with_length(&mut hasher, attribute.data_type.as_bytes());
            hasher.update([if attribute.is_binary() { 2 } else { 1 }]);
            add_with_length(&mut hasher, &attribute.value);
        }
        Some(Self(hasher.finalize().into()))
    }
}
