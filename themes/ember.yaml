# Dark purple, with faults from red to white.
background: "#140f12"
text: "#eadfd8"
faint: "#94817f"
border: "#43333a"
accent: "#ffaf87"
good: "#b5cf8a"
warning: "#ffd166"
bad: "#ff6f5e"
calm: ["#38203f", "#4f2a55", "#70335f"]
alarm: ["#e0503a", "#ffa030", "#fff3b0"]
