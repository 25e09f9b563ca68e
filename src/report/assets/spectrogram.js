// A talker's sound over time and frequency, with a line that follows its player.

// From white through amber and purple to near black: darker is louder, also without colour.
const LOUDNESS = [[255, 255, 255], [250, 200, 110], [214, 69, 93], [90, 35, 125], [10, 5, 30]];

function spectrogramImage({ rows, ...picture }) {
  const bytes = unpack(picture);
  const columns = bytes.length / rows;
  const canvas = html("canvas", { width: columns, height: rows });
  const image = new ImageData(columns, rows);
  bytes.forEach((level, i) => {
    const place = (level / 256) * (LOUDNESS.length - 1);
    const [from, to] = LOUDNESS.slice(Math.floor(place));
    const at = 4 * ((rows - 1 - (i % rows)) * columns + Math.floor(i / rows));
    image.data.set([...from.map((value, k) => value + (to[k] - value) * (place % 1)), 255], at);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return svg("image", { href: canvas.toDataURL(), width: 1000, height: 255, preserveAspectRatio: "none" });
}

function spectrogramPart(source) {
  const { sound, spectrogram } = source;
  const count = unpack(sound).length / 2;
  const x = timeAxis(sound.first, count);
  const y = linearAxis(0, (spectrogram.top * rate) / 1000, 5);
  const frame = plot({ name: "The spectrogram", height: 160, x, y, width: 1000 }, spectrogramImage(spectrogram));
  const cursor = frame.appendChild(svg("line", { class: "break", y2: "100%" }));
  const audio = source.card.querySelector("audio");
  audio.ontimeupdate = () => {
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, asPercent((audio.currentTime * rate) / count));
  };
  frame.onclick = (event) => {
    const bounds = frame.getBoundingClientRect();
    audio.currentTime = (((event.clientX - bounds.left) / bounds.width) * count) / rate;
  };
  return part("spectrogram", "Spectrogram", "in kHz, over 70 dB; click to move the player", frame);
}
