// A line's marker and dashes, drawn as Plotly draws them, for legends and filters.
const SHAPES = {
  circle: "M5,0A5,5 0 1,1 -5,0A5,5 0 1,1 5,0Z", square: "M4.5,4.5H-4.5V-4.5H4.5Z", diamond: "M6,0L0,6L-6,0L0,-6Z", "diamond-tall": "M4,0L0,7L-4,0L0,-7Z",
  "triangle-up": "M-6,4H6L0,-6Z", "triangle-down": "M-6,-4H6L0,6Z", "triangle-left": "M4,-6V6L-6,0Z", "triangle-right": "M-4,-6V6L6,0Z",
  cross: "M6,2H2V6H-2V2H-6V-2H-2V-6H2V-2H6Z", x: "M0,3l3,3l3,-3l-3,-3l3,-3l-3,-3l-3,3l-3,-3l-3,3l3,3l-3,3l3,3Z",
  star: "M0,-7L1.6,-2.2H6.7L2.5,0.8L4.1,5.7L0,2.7L-4.1,5.7L-2.5,0.8L-6.7,-2.2H-1.6Z", pentagon: "M0,-5.5L5.2,-1.7L3.2,4.5H-3.2L-5.2,-1.7Z",
  hexagon: "M0,-5.5L4.8,-2.7V2.7L0,5.5L-4.8,2.7V-2.7Z",
};
const DASHES = { solid: "", dash: "7 4", dot: "2 3", dashdot: "7 3 2 3" };

function drawing(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children.filter(Boolean));
  return node;
}

function swatch({ color, symbol, dash }, hasLine = true) {
  const half = hasLine ? 18 : 8, fill = symbol?.endsWith("-open") ? "#fff" : color;
  const line = hasLine && drawing("path", { d: `M-${half},0H${half}`, "stroke-width": 2, "stroke-dasharray": DASHES[dash] });
  const marker = symbol && drawing("path", { d: SHAPES[symbol.replace("-open", "")], fill });
  return drawing("svg", { viewBox: `-${half} -8 ${2 * half} 16`, width: 2 * half, height: 16, stroke: color, "aria-hidden": true }, line, marker);
}
