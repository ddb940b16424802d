# Blue against yellow, rising in lightness: no reading depends on telling red from green.
background: "#0d1117"
text: "#e2e6ec"
faint: "#8590a2"
border: "#343d4c"
accent: "#79b8ff"
good: "#79b8ff"
warning: "#f0e442"
bad: "#ffb000"
calm: ["#14305f", "#1f4480", "#3a5c9c"]
alarm: ["#b09a55", "#e6c83c", "#fff7a8"]
