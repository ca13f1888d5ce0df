// Unpacks what is known about placements and transfers. `notes.rs` has the encoding.

class Notes {
  constructor(columns, strings, count) {
    this.strings = strings;
    for (const name of ["isOnLink", "why", "predicted", "bytes", "purpose", "peer"]) {
      this[name] = unsignedColumn(columns[name], columns[name] ? count : 0);
    }
    this.choicesEnd = accumulate(unsignedColumn(columns.choices, columns.choices ? count : 0));
    for (const name of ["choiceWorker", "choiceVariant", "choicePredicted", "choiceTransfer"]) {
      this[name] = unsignedColumn(columns[name], this.choicesEnd.at(-1) ?? 0);
    }
    this.served = new Map();
    this.purpose.forEach((purpose, transfer) => {
      if (purpose === 0) return;
      if (!this.served.has(purpose - 1)) this.served.set(purpose - 1, []);
      this.served.get(purpose - 1).push(transfer);
    });
  }

  placement(task) {
    if (!this.why[task]) return null;
    const choices = [];
    for (let row = this.choicesEnd[task - 1] ?? 0; row < this.choicesEnd[task]; row++) {
      choices.push({
        worker: this.strings[this.choiceWorker[row]],
        variant: this.strings[this.choiceVariant[row] - 1],
        predicted: optional(this.choicePredicted[row]),
        transfer: this.choiceTransfer[row],
      });
    }
    const why = this.strings[this.why[task] - 1];
    return { why, predicted: optional(this.predicted[task]), choices };
  }

  transfer(task) {
    if (!this.bytes[task]) return null;
    const [bytes, purpose, peer] = [this.bytes, this.purpose, this.peer].map((column) =>
      optional(column[task]),
    );
    return { bytes, purpose, peer };
  }

  transfersFor(task) {
    return this.served.get(task) ?? [];
  }
}

const optional = (value) => (value ? value - 1 : null);
