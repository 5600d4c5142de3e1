"""Speed against the tools that an architect would use instead. Each side's answer is checked."""
