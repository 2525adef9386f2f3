"""The whole product, put together: the public class, the daemon, and what spans features."""
