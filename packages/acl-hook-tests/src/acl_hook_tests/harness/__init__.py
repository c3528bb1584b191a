"""What the cases use to run a workload under hooks and judge what was seen."""
