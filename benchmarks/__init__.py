"""Speed, memory and quality of lrtc beside its peers. See README.md in this folder."""
