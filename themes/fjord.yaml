# Grey-blue, with low contrast.
background: "#262c38"
text: "#e0e6f0"
faint: "#8f9bb3"
border: "#454f63"
accent: "#8fd0e0"
good: "#a5c790"
warning: "#efcf8d"
bad: "#f08890"
calm: ["#384a66", "#456083", "#567ba3"]
alarm: ["#cc7a8a", "#f0a070", "#ffe9a8"]
