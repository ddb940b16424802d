# Green on black, for a wall screen.
background: "#040a06"
text: "#b6f2c4"
faint: "#56996b"
border: "#1b3d27"
accent: "#5fff9f"
good: "#5fff9f"
warning: "#f2e85c"
bad: "#ffa14a"
calm: ["#0a3a1c", "#0f5429", "#17773a"]
alarm: ["#b0c425", "#f7e83e", "#ffffe0"]
