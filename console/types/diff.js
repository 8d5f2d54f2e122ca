// Compares two texts line by line, for showing them side by side.

/**
 * @typedef {{number: number, text: string}} Line
 * @typedef {{left?: Line, right?: Line, changed: boolean}} Row
 */

/** With more pairs of lines than this between the common start and end, all of them count as changed. */
const MAX_PAIRS = 16_000_000;

/**
 * @param {string} before
 * @param {string} after
 * @returns {Row[]}
 */
export function compareLines(before, after) {
  const [left, right] = [before.split("\n"), after.split("\n")];
  /** @type {Row[]} */
  const rows = [];
  let [i, j] = [0, 0];
  const line = (/** @type {string[]} */ side, /** @type {number} */ at) => ({ number: at + 1, text: side[at] });
  const changedUpTo = (/** @type {number} */ endI, /** @type {number} */ endJ) => {
    while (i < endI || j < endJ) {
      rows.push({ left: i < endI ? line(left, i++) : undefined, right: j < endJ ? line(right, j++) : undefined, changed: true });
    }
  };
  // A line that only gains a comma, because a member follows it now, has not changed.
  const bare = (/** @type {string} */ text) => text.replace(/,$/, "");
  for (const [sameI, sameJ] of commonLines(left.map(bare), right.map(bare))) {
    changedUpTo(sameI, sameJ);
    rows.push({ left: line(left, i++), right: line(right, j++), changed: false });
  }
  changedUpTo(left.length, right.length);
  return rows;
}

/**
 * The positions of a longest common subsequence.
 * @param {string[]} a
 * @param {string[]} b
 * @returns {Generator<[number, number]>}
 */
function* commonLines(a, b) {
  let [start, endA, endB] = [0, a.length, b.length];
  for (; start < endA && start < endB && a[start] === b[start]; start++) yield [start, start];
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  const [height, width] = [endA - start + 1, endB - start + 1];
  if (height * width <= MAX_PAIRS) {
    const lengths = new Uint16Array(height * width);
    for (let i = height - 2; i >= 0; i--) {
      for (let j = width - 2; j >= 0; j--) {
        const at = i * width + j;
        lengths[at] = a[start + i] === b[start + j] ? lengths[at + width + 1] + 1 : Math.max(lengths[at + width], lengths[at + 1]);
      }
    }
    for (let i = 0, j = 0; i < height - 1 && j < width - 1; ) {
      if (a[start + i] === b[start + j]) yield [start + i++, start + j++];
      else if (lengths[(i + 1) * width + j] >= lengths[i * width + j + 1]) i++;
      else j++;
    }
  }
  while (endA < a.length) yield [endA++, endB++];
}
