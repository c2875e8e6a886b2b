//! Lets cells with suites take turns. In one folder two versions would build the same programs and write the same
//! files, KUTTL's kubeconfig among them. Copies of the folder would each have Go compile the project again.

use kubematrix_core::results::CellResult;
use kubematrix_core::scenario::Needs;
use parking_lot::Mutex;
use tokio::sync::MutexGuard;

static TURNS: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
/// The rows that have passed on some version without writing to the user's folders. They need no more turns.
static TIDY_ROWS: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// The commands, each after its row, that have reported tests on some version.
static REPORTING: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Turn {
    row: String,
    held: Option<MutexGuard<'static, ()>>,
    /// The cell has used something that another would use too.
    is_needed: bool,
}

impl Turn {
    /// Waits until a cell may run.
    pub async fn take(cell: &CellResult, needs: &Needs) -> Self {
        let row = format!("{}\n{}", cell.title(), cell.subject);
        let is_tidy = |row: &String| TIDY_ROWS.lock().contains(row);
        let mut held = None;
        if needs.runs_suites && !is_tidy(&row) {
            let turn = TURNS.lock().await;
            held = (!is_tidy(&row)).then_some(turn);
        }
        // A program that it starts may listen on a fixed port.
        Self { row, held, is_needed: needs.starts_programs }
    }

    /// Whether what changes in the user's folders meanwhile is this cell's doing.
    pub(super) fn is_alone(&self) -> bool {
        self.held.is_some()
    }

    pub(super) fn note_needed(&mut self) {
        self.is_needed = true;
    }

    /// Notes whether a command has reported tests now, and returns whether it has in this turn or an earlier one.
    pub(super) fn has_ever_reported(&self, command: &[String], has_now: bool) -> bool {
        let key = format!("{}\n{command:?}", self.row);
        let mut reporting = REPORTING.lock();
        if has_now && !reporting.contains(&key) {
            reporting.push(key.clone());
        }
        reporting.contains(&key)
    }

    /// A cell that has failed may not have come as far as its writes.
    pub(super) fn end(self, has_passed: bool) {
        if has_passed && self.is_alone() && !self.is_needed {
            TIDY_ROWS.lock().push(self.row);
        }
    }
}
