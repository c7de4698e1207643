// Hides CuPy's header of this name, which needs the CUDA toolkit. Arithmetic is done in float.
#ifndef FLOAT16_ON_CPU
#define FLOAT16_ON_CPU

class float16 {
 public:
  float16() = default;
  template <class Number>
  float16(Number number) : value(static_cast<float>(number)) {}
  operator float() const { return value; }

 private:
  _Float16 value;
};

#endif
