template <class N>
TORCHFF_INLINE N energy(Vec3<N> a, Vec3<N> b, Vec3<N> c, Vec3<N> d, N k) {
  return k * dot(cross(a, 2 * b), c / norm(d));
}
