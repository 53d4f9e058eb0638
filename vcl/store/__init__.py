"""Write-once records on any filesystem."""
