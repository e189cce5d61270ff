//! Bounds the work that rules do on this thread.
//!
//! Every value is paid for by its size when it is read or made, and every turn of a loop by the size of its rule. What
//! the crate then does with a value takes time in proportion to that size.

use std::cell::Cell;

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelString};
use cel::common::value::Val;

const BYTES_PER_STEP: usize = 32;
/// For each value, which the crate keeps in a box of its own.
pub const VALUE_STEPS: usize = 2;
pub const MAP_STEPS: usize = 8;

thread_local! {
    /// `None` once they have run out.
    static STEPS_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn start(steps: usize) {
    STEPS_LEFT.set(Some(steps));
}

pub fn has_run_out() -> bool {
    STEPS_LEFT.get().is_none()
}

/// Its error is one that neither `||` nor `&&` passes over.
pub fn charge(steps: usize) -> Result<(), ExecutionError> {
    STEPS_LEFT.set(STEPS_LEFT.get().and_then(|left| left.checked_sub(steps)));
    if has_run_out() { Err(ExecutionError::Interrupted) } else { Ok(()) }
}

pub fn charge_value(value: &dyn Val) -> Result<(), ExecutionError> {
    if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| charge_value(&**item))?;
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        charge(MAP_STEPS)?;
        map.inner()
            .iter()
            .try_for_each(|(key, item)| charge_value(key.inner()).and_then(|()| charge_value(&**item)))?;
    }
    charge(VALUE_STEPS + text_steps(byte_count(value)))
}

pub fn text_steps(bytes: usize) -> usize {
    bytes / BYTES_PER_STEP
}

/// 0 for a value that is neither a string nor bytes.
pub fn byte_count(value: &dyn Val) -> usize {
    let of_bytes = || value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.inner().len());
    value.downcast_ref::<CelString>().map_or_else(of_bytes, |text| text.inner().len())
}
