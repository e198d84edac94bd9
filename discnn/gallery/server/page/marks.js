// What is drawn over a picture and its match, in a square of 100 units.

export const AXES = ["#f0282d", "#12b832", "#1f74ff"];
const MOST_DOTS = 40;

export function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// A point is x and y in the photograph (from column 0), then in the view (from column 2).
export function dots(points, column, { naturalWidth: width, naturalHeight: height }) {
  const scale = 100 / Math.max(width, height),
    step = Math.ceil(points.length / MOST_DOTS);
  const mean = (at) => points.reduce((sum, point) => sum + point[at], 0) / points.length;
  return points
    .filter((_, place) => place % step === 0)
    .map((point) =>
      shape("circle", {
        cx: 50 + (point[column] - 0.5) * width * scale,
        cy: 50 + (point[column + 1] - 0.5) * height * scale,
        r: 1.4,
        fill: `hsl(${Math.atan2(point[3] - mean(3), point[2] - mean(2))}rad 100% 60%)`,
      }),
    );
}

// The columns of the quaternion's matrix are the object's axes as the camera sees them. The farthest is drawn first.
export function axes([w, x, y, z]) {
  const columns = [
    [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)],
    [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)],
    [2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)],
  ];
  return [0, 1, 2]
    .sort((a, b) => columns[b][2] - columns[a][2])
    .flatMap((axis) => {
      const d = `M50 50l${36 * columns[axis][0]} ${36 * columns[axis][1]}`;
      return [
        shape("path", { d, stroke: "#fff", "stroke-width": 2.4 }),
        shape("path", { d, stroke: AXES[axis], "stroke-width": 1.5 }),
      ];
    });
}
