"""Each kernel is a process of its own. The one for JavaScript is in node-kernel/."""
