// Hides CuPy's header of this name, which reads all of Thrust's configuration for these macros.
#define THRUST_NAMESPACE_BEGIN namespace thrust {
#define THRUST_NAMESPACE_END }
#define THRUST_NS_QUALIFIER ::thrust
