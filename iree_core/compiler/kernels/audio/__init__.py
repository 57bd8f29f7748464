"""Audio kernels. Each lane of a vector works on a frame of its own, in double precision as LiteRT does."""
