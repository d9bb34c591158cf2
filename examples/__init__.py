"""Small programs that use Sard."""
