// `model.detector()` for one person, on an ONNX file from `mmossar export`.
import * as ort from './node_modules/onnxruntime-web/dist/ort.wasm.min.mjs';

// As in mmossar/runtime: segmenter.py, segments.py and track.py.
const SURE = 0.4, ALONE = 0.2, LOOSE = 0.4, LONGEST = 2.5, PARTS = 8, CLEAR = 0.3, ABSENCE = 0.25;

const tensor = (values, shape) => new ort.Tensor('float32', Float32Array.from(values), shape);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const isSeen = (joint) => joint.some(Boolean);

export class Detector {
  /** `file` is a URL or bytes. `fps` is the feed's frame rate, if it is known. */
  static async create(file, fps) {
    const judge = await ort.InferenceSession.create(file);
    if (!judge.outputNames.includes('segmenter')) throw Error('This model has no segmenter. Fit it again.');
    const joints = judge.inputMetadata[0].shape[3];
    const files = await judge.run({ keypoints: clipOf([Array(joints).fill([0, 0, 0])]) });
    const manifest = JSON.parse(new TextDecoder().decode(files.manifest.data));
    if (manifest.people > 1) throw Error('This example follows one person, and the model watches more.');
    return new Detector(judge, await ort.InferenceSession.create(files.segmenter.data), manifest, fps);
  }

  constructor(judge, segmenter, manifest, fps) {
    const window = manifest.window * (fps && manifest.fps ? fps / manifest.fps : 1);
    Object.assign(this, manifest.segmenter, { judge, segmenter, manifest, fps, window, time: 0 });
    this.step = window / this.steps;
    this.#restart();
  }

  /** Take a pose [[x, y, ...], ...], or null for nobody. Resolve to the events now decided. */
  async push(given) {
    const { coords } = this.manifest;
    const pose = given?.map((joint) => {
      const trusted = joint.every(Number.isFinite) && !(joint[coords] < 0.05);
      return joint.slice(0, coords).map((value) => (trusted ? value : 0));
    });
    this.time++;
    if (!(pose?.filter(isSeen).length > 2)) {
      return ++this.missed >= Math.max(ABSENCE * this.window, 2) ? this.flush() : [];
    }
    const last = this.frames.get(this.end - 1), gap = last ? this.missed + 1 : 1;
    if (!last) this.first = this.time - 1;
    for (let n = 1; n <= gap; n++) this.frames.set(this.end++, last ? between(last, pose, n / gap) : pose);
    this.missed = 0;
    await this.#advance(0);
    return this.events.splice(0);
  }

  /** Resolve to the events that are under way, as at the end of a feed. */
  async flush() {
    if (this.end) {
      await this.#advance(this.lag);
      await this.#take(this.fed - this.lag, false, false, this.steps);
      await this.#add(this.end, { idle: true });
    }
    this.#release();
    const { events } = this;
    this.#restart();
    return events;
  }

  #restart() {
    Object.assign(this, { frames: new Map(), end: 0, missed: 0, fed: 0, covered: 0, events: [] });
    Object.assign(this, { beliefs: [], sure: 0, isKnown: false, follows: false, pending: null });
  }

  async #advance(ahead) {
    const steps = Math.floor((this.end - 1) / this.step) + 1 + ahead;
    if (steps <= this.fed) return;
    const first = Math.max(this.fed - this.context, 0);
    const poses = Array.from({ length: steps - first }, (_, n) => {
      const time = Math.min((first + n) * this.step, this.end - 1);
      return between(this.frames.get(Math.floor(time)), this.frames.get(Math.ceil(time)), time % 1);
    });
    const { active, sure, length, beliefs } = await this.segmenter.run({ poses: clipOf(poses) });
    for (let now = Math.max(this.fed, this.lag); now < steps; now++) {
      const n = now - first, belief = beliefs.data.slice(n * this.classes, (n + 1) * this.classes);
      await this.#take(now - this.lag, active.data[n], sure.data[n], length.data[n], belief);
    }
    this.fed = steps;
    const needed = Math.min(this.covered, Math.floor((steps - this.context) * this.step), this.end - 1);
    for (const number of this.frames.keys()) if (number < needed) this.frames.delete(number);
  }

  /** Take the segmenter's answer for one step. */
  async #take(now, active, sure, length, belief) {
    const held = this.beliefs.length;
    if (held && !(this.isKnown ? sure : active)) {
      const counts = this.isKnown || held >= (this.follows ? LOOSE : ALONE) * length;
      await this.#cut(now, held, counts, { busy: active });
      Object.assign(this, { isKnown: false, follows: active });
    }
    this.sure = sure ? this.sure + 1 : 0;
    if (!active) {
      if ((now - 2 * this.steps) * this.step > this.covered) {
        await this.#add(this.covered + Math.ceil(this.steps * this.step), { idle: true, open: true });
      }
      return;
    }
    this.beliefs.push(belief);
    if (!this.isKnown && this.sure >= Math.max(SURE * length, 2)) {
      const before = Math.max(this.beliefs.length - this.sure, 0);
      await this.#cut(now + 1, before, before >= LOOSE * length + this.edge, { yields: true, busy: true });
      this.isKnown = true;
    }
    if (this.beliefs.length > LONGEST * length) {
      await this.#cut(now + 1, Math.ceil(length), true, { yields: true, open: true });
    }
  }

  async #cut(now, count, counts, flags) {
    const first = now - this.beliefs.length, beliefs = this.beliefs.splice(0, count);
    if (!counts) return;
    const frame = (step) => Math.min(Math.round(step * this.step), this.end);
    await this.#add(frame(first - this.edge), { idle: true });
    await this.#add(frame(first + count + (flags.yields ? -this.edge : this.edge)), { ...flags, beliefs });
  }

  /** Judge the frames from the last segment up to `stop`. */
  async #add(stop, { idle, open, busy, beliefs }) {
    const start = this.covered, { labels, threshold } = this.manifest;
    if (stop <= start) return;
    this.covered = stop;
    const mayBeQuiet = (this.still.length || labels.length > this.classes) && stop - start >= this.window / 2;
    if (idle && !mayBeQuiet) return this.#release();
    const poses = Array.from({ length: stop - start }, (_, n) => this.frames.get(start + n));
    const inputs = { keypoints: clipOf(poses) };
    if (this.fps && this.judge.inputNames.includes('fps')) inputs.fps = tensor([this.fps], [1]);
    const output = await this.judge.run(inputs, ['class', 'score']);
    const index = Number(output.class.data[0]), isTaught = index < this.classes;
    let score = output.score.data[0];
    if (!idle && isTaught && this.odds !== null) {
      const belief = mean(beliefs.map((each) => each[index]));
      score -= this.weight * Math.max(this.odds - Math.log((belief + 1e-4) / (1 - belief + 1e-4)), 0);
    }
    const known = score >= threshold && !(idle && isTaught && !this.still.includes(index));
    const event = { start: this.first + start, stop: this.first + stop, label: known ? labels[index] : null, score };
    const counts = known || (!idle && moves(poses)), held = this.pending;
    if (held?.event.label === event.label && held.counts === counts) {
      Object.assign(event, { start: held.event.start, score: Math.max(score, held.event.score) });
    } else this.#release();
    this.pending = { event, counts };
    if (!(open || (busy && !known))) this.#release();
  }

  #release() {
    if (this.pending?.counts) this.events.push(this.pending.event);
    this.pending = null;
  }
}

function clipOf(poses) {
  return tensor(poses.flat(2), [1, 1, poses.length, poses[0].length, poses[0][0].length]);
}

function between(first, second, fraction) {
  return first.map((a, joint) => {
    const b = second[joint];
    if (isSeen(a) && isSeen(b)) return a.map((value, axis) => value + fraction * (b[axis] - value));
    return fraction < 0.5 ? a : b;
  });
}

/** Whether some joint strays from its usual position in two of the eight parts. */
function moves(poses) {
  const centre = (points) => points[0].map((_, axis) => mean(points.map((point) => point[axis])));
  const apart = (a, b) => Math.hypot(...a.map((value, axis) => value - b[axis]));
  const median = (values) => mean(values.toSorted((a, b) => a - b).slice((values.length - 1) >> 1, (values.length >> 1) + 1));
  const bodies = poses.map((pose) => pose.filter(isSeen));
  const radius = Math.sqrt(mean(bodies.flatMap((body) => body.map((joint) => apart(joint, centre(body)) ** 2))));
  const starts = [...new Set(Array.from({ length: PARTS }, (_, n) => Math.floor((n * poses.length) / PARTS)))];
  const strays = new Set();
  poses[0].forEach((_, joint) => {
    const seen = (some) => some.map((pose) => pose[joint]).filter(isSeen), all = seen(poses);
    if (!all.length) return;
    const parts = starts.map((start, n) => seen(poses.slice(start, starts[n + 1])));
    const means = parts.map((part) => centre(part.length ? part : all));
    const usual = means[0].map((_, axis) => median(means.map((point) => point[axis])));
    means.forEach((point, n) => apart(point, usual) > CLEAR * radius && strays.add(n));
  });
  return strays.size > 1;
}
